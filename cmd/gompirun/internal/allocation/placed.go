package allocation

import (
	"cmp"
	"os"
	"strconv"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// taskCounts are the variables in which launchers say how many tasks they have started. Each counts
// only with its marker, since job scripts also set some of them.
var taskCounts = []struct{ marker, count string }{
	{slurmStepTasks, slurmStepTasks},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"PMI_RANK", "PMI_SIZE"},
	{"TORCHELASTIC_RUN_ID", "WORLD_SIZE"},
	{"PMI_ID", "MPIRUN_NPROCS"},
	{"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
	{"MP_CHILD", "MP_PROCS"},
	{"MPI_RANKID", "MPI_NRANKS"},
	{"HOROVOD_RANK", "HOROVOD_SIZE"},
}

// taskNumbers are set by launchers that give no count: PMIx's, Cray's PALS and ALPS, and blaunch.
var taskNumbers = []string{"PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "LSF_PM_TASKID"}

// placedBy returns the variable which shows that gompirun was started by a rank, or as a task of
// another launcher that may have several, or else "". gompirun then stays on its own host, or every
// copy would fill the whole allocation. It is not sure if this may be the only copy.
func placedBy() (variable string, sure bool) {
	if os.Getenv(bootstrap.EnvRank) != "" {
		return bootstrap.EnvRank, true
	}
	alone := false
	for _, v := range taskCounts {
		switch count := os.Getenv(v.count); {
		case os.Getenv(v.marker) == "":
		case count == "1":
			alone = true
		case count == "", v.marker == slurmStepTasks && os.Getenv("SLURM_PTY_PORT") != "":
			// Of the shells of srun --pty, only the first has a user.
			variable = cmp.Or(variable, v.marker)
		default:
			return v.marker, true
		}
	}
	if alone {
		return variable, false
	}
	return cmp.Or(variable, firstSet(taskNumbers...), pbsTask()), false
}

// pbsTask returns the variable which shows that pbsdsh or pbs_tmrsh has started gompirun, or "". The
// job's script is task 1. Slurm's imitation of PBS has other numbers, and no cookie.
func pbsTask() string {
	const variable = "PBS_TASKNUM"
	if n, _ := strconv.ParseUint(os.Getenv(variable), 16, 64); n > 1 && os.Getenv(pbsCookie) != "" {
		return variable
	}
	return ""
}
