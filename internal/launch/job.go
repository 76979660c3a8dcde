package launch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Job says what to run.
type Job struct {
	Ranks    int
	Programs []Program // in the order of their ranks
	Hosts    []Host    // none means this host alone

	BindCores bool   // confine each rank to its share of the cores
	TagOutput bool   // start each line of output with its rank
	OutputDir string // where to keep a copy of each rank's output, if anywhere
	KeepGoing bool   // let the others run on when a rank fails or a host is lost
	Stage     bool   // copy this executable and the programs to hosts that lack them
	MPS       bool   // run an MPS daemon on each host for the job

	Timeout     time.Duration // how long the job may last, or 0 for ever
	Grace       time.Duration // how long ranks have to act on a signal that ends the job, or 0 for the defaults
	MetricsAddr string        // the host and port to serve metrics at, if any; see SuperviseWith
	TraceFile   string        // where to write a trace of the ranks' calls, if anywhere
	Summary     bool          // print at the end where the job's time went
}

// Program is what some of a job's ranks run.
type Program struct {
	Ranks int
	Argv  []string // the program, then its arguments
	Env   []string // as NAME=value; of two with one name, the later counts
	Dir   string   // where the ranks start, if not in our own directory
}

// Host is a machine on which ranks run.
type Host struct {
	Name  string
	Ranks []int // ascending
	// Command, followed by a program's name, runs that program on the host and connects
	// it to the command's standard streams. It is empty for this host.
	Command []string
	// Unset names variables to remove from Command's environment. The ranks still get them.
	Unset []string
	// SecretVariable is set if Command does not carry the standard streams. It names a variable that
	// has the same secret value here and in the program that Command starts, which then dials back.
	// All hosts that have one have the same.
	SecretVariable string
	// Fallback takes the place of a Command that exits before the host has answered. It carries
	// the standard streams.
	Fallback []string
	// Booting says that the host may not be up yet, so Command is repeated while it cannot connect.
	Booting bool
}

func (h Host) isRemote() bool { return len(h.Command) > 0 }

const (
	filesPerRank     = 3  // standard output, standard error and the hub connection
	filesPerHost     = 4  // the remote shell's process handle and standard streams
	filesPerDialBack = 3  // the connection, and the other ends of two of those streams
	filesSpare       = 32 // our own, and those of a rank being started
)

// complete fills in what the caller may leave out.
func (j *Job) complete() error {
	if len(j.Programs) == 0 {
		return errors.New("no program to run")
	}
	if len(j.Hosts) == 0 {
		j.Hosts = []Host{{Name: hostname(), Ranks: make([]int, j.Ranks)}}
		for rank := range j.Ranks {
			j.Hosts[0].Ranks[rank] = rank
		}
	}
	return nil
}

// needsAgents reports whether any rank runs elsewhere. If so, this host has an agent too.
func (j *Job) needsAgents() bool { return slices.ContainsFunc(j.Hosts, Host.isRemote) }

// secretVariable returns the SecretVariable of the hosts that dial back, or "" if none does.
func (j *Job) secretVariable() string {
	for _, h := range j.Hosts {
		if h.SecretVariable != "" {
			return h.SecretVariable
		}
	}
	return ""
}

// ProgramOf returns the index of the program that a rank runs.
func (j *Job) ProgramOf(rank int) int {
	i := 0
	for ; rank >= j.Programs[i].Ranks; i++ {
		rank -= j.Programs[i].Ranks
	}
	return i
}

// extraFiles returns how many descriptors the supervisor needs in addition to filesPerRank.
func (j *Job) extraFiles() (n int) {
	if j.OutputDir != "" {
		n += 2 * j.Ranks
	}
	if j.MetricsAddr != "" {
		n += 1 + MaxScrapers
	}
	if j.needsAgents() {
		n += filesPerHost * len(j.Hosts)
	}
	if j.secretVariable() != "" {
		n += filesPerDialBack * len(j.Hosts)
	}
	return n
}

func checkFileLimit(ranks, extra int) error {
	var files syscall.Rlimit
	need := uint64(ranks*filesPerRank + extra + filesSpare)
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur < need {
		return fmt.Errorf("%d ranks need %d open files, but the limit is %d: raise it with ulimit -n", ranks, need, files.Cur)
	}
	return nil
}

// runtimeVariables are the settings of Go's runtime.
var runtimeVariables = []string{"GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GODEBUG", "GOTRACEBACK"}

// forwarded returns the variables of this process that ranks on the host get without -x.
func (h Host) forwarded() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		name := nameOf(v)
		return !strings.HasPrefix(name, "GOMPI_") && !slices.Contains(runtimeVariables, name) && !slices.Contains(h.Unset, name)
	})
}
