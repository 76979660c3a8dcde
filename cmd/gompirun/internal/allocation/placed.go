package allocation

import (
	"os"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// taskCounts are the variables in which launchers say how many tasks they have started. Each counts
// only with its marker, since job scripts also set some of them.
var taskCounts = []struct{ marker, count string }{
	{"SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS"},
	{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
	{"PMI_RANK", "PMI_SIZE"},
	{"TORCHELASTIC_RUN_ID", "WORLD_SIZE"},
}

// taskNumbers are set by launchers that give no count: PMIx's, Cray's PALS and ALPS, and blaunch.
var taskNumbers = []string{"PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "LSF_PM_TASKID"}

// alreadyPlaced reports whether gompirun was started by a rank, or is one of several tasks of another
// launcher. It then stays on its own host, or every copy would fill the whole allocation.
func alreadyPlaced() bool {
	if os.Getenv(bootstrap.EnvRank) != "" {
		return true
	}
	alone := false
	for _, v := range taskCounts {
		switch {
		case os.Getenv(v.marker) == "":
		case os.Getenv(v.count) == "1":
			alone = true
		default:
			return true
		}
	}
	return !alone && firstSet(taskNumbers...) != ""
}
