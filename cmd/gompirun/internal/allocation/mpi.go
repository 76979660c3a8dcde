package allocation

import (
	"fmt"
	"os"
	"strconv"
)

// An mpiLauncher names the variables that go with a launcher's default hostfile. Kubeflow's MPI
// operator describes a job with them. Of several spellings, the first that has a value counts.
type mpiLauncher struct{ slots, rsh, rshArgs []string }

var (
	openMPI = mpiLauncher{
		slots:   []string{"OMPI_MCA_orte_set_default_slots", "PRTE_MCA_prte_set_default_slots"},
		rsh:     []string{"OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"},
		rshArgs: []string{"OMPI_MCA_plm_rsh_args", "PRTE_MCA_plm_ssh_args"},
	}
	intelMPI = mpiLauncher{
		slots:   []string{"I_MPI_PERHOST"},
		rsh:     []string{"I_MPI_HYDRA_BOOTSTRAP_EXEC"},
		rshArgs: []string{"I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS"},
	}
	mpich = mpiLauncher{
		rsh:     []string{"HYDRA_LAUNCHER_EXEC"},
		rshArgs: []string{"HYDRA_LAUNCHER_EXTRA_ARGS", "HYDRA_LAUNCH_EXTRA_ARGS"},
	}
)

func (l mpiLauncher) read(variable string) (Allocation, error) {
	slotsVariable := firstSet(l.slots...)
	slots, _ := strconv.ParseUint(os.Getenv(slotsVariable), 10, 16)
	a, err := readFile(variable, max(int(slots), 1))
	if slotsVariable != "" && slots == 0 { // such as "cores", which only the host could tell
		a.Warnings = append(a.Warnings, fmt.Sprintf("%s is %q and not a number of slots, so a line without a count is one slot", slotsVariable, os.Getenv(slotsVariable)))
	}
	a.RSH, a.RSHArgs = os.Getenv(firstSet(l.rsh...)), os.Getenv(firstSet(l.rshArgs...))
	// The operator starts the launcher's pod together with the workers'.
	a.Booting = firstSet("K_MPI_JOB_ROLE", "KUBERNETES_SERVICE_HOST") != ""
	return a, err
}
