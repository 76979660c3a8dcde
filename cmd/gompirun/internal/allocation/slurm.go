package allocation

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
)

const (
	slurmNodes = "SLURM_JOB_NODELIST"
	// slurmFirstComponent takes the place of slurmNodes in the shell of a heterogeneous salloc.
	slurmFirstComponent = "SLURM_JOB_NODELIST_HET_GROUP_0"
	slurmStepTasks      = "SLURM_STEP_NUM_TASKS"
)

func readSlurm(variable string) (Allocation, error) {
	if variable == slurmFirstComponent {
		return Allocation{}, errors.New("gompirun cannot use a heterogeneous job of salloc")
	}
	// Within a step, SLURM_TASKS_PER_NODE describes the step.
	counts := os.Getenv("SLURM_TASKS_PER_NODE")
	if counts == "" || os.Getenv(slurmStepTasks) != "" {
		counts = os.Getenv("SLURM_JOB_CPUS_PER_NODE")
	}
	list, err := hostfile.ParseSlurm(os.Getenv(variable), counts)
	gpus := sync.OnceValues(askForGPUs)
	a := Allocation{List: list, Shell: func(node string) Shell { return srun(node, gpus) }, ShellHere: mayLackGPUs()}
	if os.Getenv("SLURM_JOB_NODELIST_HET_GROUP_1") != "" {
		a.Warnings = []string{"using only the hosts in " + variable + ", and not the other components of the heterogeneous job"}
	}
	return a, err
}

// srun starts a step of one task, which gets all of the job's resources on its node and has
// unbuffered streams.
func srun(node string, gpus func() (map[string]int, error)) Shell {
	shell := Shell{Unset: srunUnset, Command: []string{
		"srun", "--nodes=1", "--ntasks=1", "--nodelist=" + node, "--overlap", "--whole", "--cpu-bind=none",
		"--mpi=none", "--unbuffered", "--input=all", "--export=ALL", "--quiet", "--job-name=gompirun",
	}}
	if !gpusAreNotByNode() {
		return shell
	}
	switch counts, err := gpus(); {
	case err != nil:
		shell.Warning = fmt.Sprintf("ranks may not see all GPUs of their node, since the job's GPUs are not known: %v; ask for them with --gpus-per-node", err)
	case counts[node] == 0:
		shell.Command = append(shell.Command, "--gres=none")
	default:
		shell.Command = append(shell.Command, "--gpus="+strconv.Itoa(counts[node]))
	}
	return shell
}

// srunUnset lists the variables that srun would take for options.
var srunUnset = []string{
	// These would give the task the resources of one rank, or ask one node for those of the whole job.
	"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_TRES_PER_TASK", "SLURM_TRES_BIND",
	"SLURM_GPUS", "SLURM_GPUS_PER_NODE", "SLURM_GPUS_PER_SOCKET", "SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND",
	"SLURM_GRES", "SLURM_GRES_FLAGS", "SLURM_MEM_PER_GPU", "SLURM_MEM_BIND", "SLURM_EXACT", "SLURM_EXCLUSIVE",
	// These would make it expect more tasks.
	"SLURM_NTASKS_PER_NODE", "SLURM_NTASKS_PER_SOCKET", "SLURM_NTASKS_PER_CORE", "SLURM_NTASKS_PER_GPU", "SLURM_NTASKS_PER_TRES",
	"SLURM_DISTRIBUTION", "SLURM_HOSTFILE",
	// These would change or redirect the output.
	"SLURM_LABELIO", "SLURM_STDOUTMODE", "SLURM_STDERRMODE", "SRUN_OUTPUT", "SRUN_ERROR",
}
