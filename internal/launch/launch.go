// Package launch runs a job's ranks for gompirun, and makes sure that they all end.
//
// It uses two processes, a parent and a child, so that either can clean up when the other is
// killed. The parent is the process that calls Run. It stays in the shell's process group and
// forwards signals. The child is the supervisor: the same executable, in a session of its own
// except under PBS. It runs the hub, copies the ranks' output, and decides when the job ends and with
// which exit status.
// It receives the job, and then the signals, through a pipe from the parent, and kills the job when
// that pipe closes.
//
// Each host has a rankRunner, which starts, signals and reaps that host's ranks. The supervisor
// sends it commands and receives its reports. If all ranks are on this host, the runner is a
// goroutine of the supervisor. Otherwise each runner is part of an agent, which corresponds to
// Hydra's proxy or PRRTE's daemon. An agent is again a parent and a child, and is started through a
// remote shell such as ssh. Its standard input and output carry the commands, the reports, the
// ranks' standard streams and their connections to the hub. An agent kills its ranks when that
// connection closes or times out. If the remote shell does not carry standard streams, the host dials
// back to the supervisor, and that connection takes their place.
//
// In a job with MPS, each runner also starts NVIDIA's MPS daemon as its child, before it reports
// that it is ready, and ends it after the last process of its ranks.
//
// Run and Supervise each take over their process's signals, children and standard streams, so
// nothing here may run concurrently: call one of them, once, and exit with its result. The caller
// must not change the slices of a Job after passing it to Run.
package launch

import (
	"fmt"
	"os"
)

const (
	// These process names do not contain "gompirun", so that if the user kills gompirun by name,
	// these processes survive to clean up.
	supervisorName = "gompi-job"
	agentName      = "gompi-agent"

	superviseFlag = "--internal-supervise"
	agentFlag     = "--internal-agent"
)

// Exit statuses of our own, as shells use them.
const (
	exitFailed     = 1
	exitGoPanic    = 2
	exitTimeout    = 124
	exitCannotRun  = 126
	exitNotFound   = 127
	exitSignalBase = 128
)

// Run runs the job to its end, reports a failure on standard error, and
// returns the exit status. The executable's main must begin with Supervise.
func Run(job Job) int {
	if err := job.complete(); err != nil {
		return printError(err)
	}
	stdin, err := inputForRanks(job.needsAgents())
	if err != nil {
		return printError(err)
	}
	return runParent(role{Job: &job}, stdin)
}

// Supervise checks whether Run started this process as a supervisor or an agent. If so, it runs as
// one and returns the exit status. Otherwise it reports false at once.
func Supervise() (status int, ok bool) { return SuperviseWith(nil) }

// SuperviseWith is like Supervise, and uses export to serve the metrics of a job that has a
// MetricsAddr.
func SuperviseWith(export Exporter) (status int, ok bool) {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == superviseFlag:
		status, err = runChild(os.Args[2], export)
	case len(os.Args) > 2 && os.Args[1] == agentFlag:
		status, err = runAgentParent(os.Args[2:])
	case len(os.Args) == 6 && os.Args[1] == dialBackFlag:
		status, err = runDialBack(os.Args[2], os.Args[3], os.Args[4], os.Args[5])
	default:
		return 0, false
	}
	if err != nil {
		return printError(err), true
	}
	return status, true
}

func printError(err error) int {
	fmt.Fprintf(os.Stderr, "%s%v\n", messagePrefix, err)
	return exitFailed
}
