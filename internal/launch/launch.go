// Package launch runs a job's ranks and sees that they all end.
//
// It takes two processes, so that either can clean up when the other is
// killed. The launcher, in Run, stays in the shell's process group and passes
// on signals. The supervisor is the same executable in a session of its own:
// it runs the hub, carries the ranks' output, and decides when the job ends and
// with what status. It gets the job, and then signals, as data through a pipe,
// and kills the job when that pipe closes.
//
// The supervisor gives orders to one crew per host and hears its reports. In a
// job on this host alone the crew is a goroutine, and the supervisor is the
// ranks' parent. Otherwise each crew belongs to an agent: another such pair of
// processes, which a client like ssh starts. The agent's standard input and
// output carry orders, reports, the ranks' own streams and their connections to
// the hub. It kills its crew when that channel closes or goes silent.
//
// Run and Supervise each take over their process's signals, children and
// standard streams: call one of them, once, and exit with its result.
package launch

import (
	"fmt"
	"os"
)

const (
	// These names do not contain "gompirun", so killing that by name leaves the
	// others to clean up.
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

// Supervise reports false at once unless this process was started as part of a
// job, by Run. If it was, Supervise plays that part and returns the exit status.
func Supervise() (status int, ok bool) { return SuperviseWith(nil) }

// SuperviseWith is Supervise for an executable whose jobs may have a MetricsAddr.
func SuperviseWith(export Exporter) (status int, ok bool) {
	var err error
	switch {
	case len(os.Args) == 3 && os.Args[1] == superviseFlag:
		status, err = runChild(os.Args[2], export)
	case len(os.Args) > 2 && os.Args[1] == agentFlag:
		status, err = runAgentParent(os.Args[2:])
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
