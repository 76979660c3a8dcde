package allocation

import (
	"cmp"
	"os"
	"strconv"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher"
)

// taskVariables are those by which launchers mark their tasks. A size counts only with its marker, since
// job scripts also set some of them.
var taskVariables = append(launcher.TaskVariables(), launcher.Task{Marker: "LSF_PM_TASKID"}) // blaunch starts no ranks

// placedBy returns the variable which shows that gompirun was started by a rank, or as a task of
// another launcher that may have several, or else "". gompirun then stays on its own host, or every
// copy would fill the whole allocation. It is not sure if this may be the only copy.
func placedBy() (variable string, sure bool) {
	if os.Getenv(bootstrap.EnvRank) != "" {
		return bootstrap.EnvRank, true
	}
	alone, uncounted := false, ""
	for _, v := range taskVariables {
		switch count := os.Getenv(v.Size); {
		case os.Getenv(v.Marker) == "":
		case v.Size == "":
			uncounted = cmp.Or(uncounted, v.Marker)
		case count == "1":
			alone = true
		case count == "", v.Marker == slurmStepTasks && os.Getenv("SLURM_PTY_PORT") != "":
			// Of the shells of srun --pty, only the first has a user.
			variable = cmp.Or(variable, v.Marker)
		default:
			return v.Marker, true
		}
	}
	if alone {
		return variable, false
	}
	return cmp.Or(variable, uncounted, pbsTask()), false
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
