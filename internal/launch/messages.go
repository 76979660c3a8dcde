package launch

import (
	"cmp"
	"syscall"

	"golang.org/x/sys/unix"
)

// An assignment is one host's part of a job.
//
// It travels as gob, as do commands and reports. Gob matches fields by name, and the agent may come
// from another release, so renaming a field or renumbering a constant in this file needs a new
// protocolVersion.
type assignment struct {
	Seats     []rankSpec // the host's ranks, indexed by local rank
	Programs  []Program
	BindCores bool
	MPS       bool
	MPSDir    string // set for gompirun's own host only, since an agent elsewhere chooses its own

	// For an agent only.
	Dir       string   // gompirun's working directory
	Forwarded []string // variables for the ranks, as NAME=value
	Originals []programFile
}

// A rankSpec describes one rank to start.
type rankSpec struct {
	Rank     int
	Program  int
	Identity []string // its own variables, among them those with which it joins and the secret
}

// A programFile is the file that a program's name resolves to on gompirun's own host.
type programFile struct {
	Path   string // absolute, or empty if there is no such file
	Digest string // empty unless it may be staged
}

// A command goes from the supervisor to a host.
type command struct {
	Kind   commandKind
	Signal syscall.Signal
	// SignalName takes precedence, since Linux and macOS number some signals differently. It is
	// empty in the commands of older releases.
	SignalName string
}

func signalCommand(kind commandKind, sig syscall.Signal) command {
	return command{kind, sig, unix.SignalName(sig)}
}

func (c command) signal() syscall.Signal { return cmp.Or(unix.SignalNum(c.SignalName), c.Signal) }

type commandKind int

const (
	commandStart     commandKind = iota
	commandSignal                // send the ranks Signal, and let the job go on
	commandInterrupt             // send the ranks Signal, so that they end
	commandTerminate             // send every process SIGTERM
	commandKill
)

// A report goes from a host to the supervisor.
type report struct {
	Kind     reportKind
	Phase    phase
	Rank     int
	Status   int // an exit status, a wait status or a signal, as Kind says
	Prompted bool
	Text     string
	MPS      bool // with phaseReady: the host's MPS daemon is running

	from *hostState
}

type reportKind int

const (
	reportPhase       reportKind = iota
	reportExit                   // Rank ended with wait Status; Prompted if it had been signalled
	reportNotStarted             // Rank could not start: Text, and exit Status
	reportSignal                 // the agent got signal Status
	reportWarning                // Text is for the user
	reportSetupFailed            // the host cannot take part: Text
	reportLost                   // the host is out of reach: Text
	reportNotice                 // the agent got the notice whose name is Text
)

// A host passes through phases in order, and may skip some.
type phase int

const (
	phaseConnecting  phase = iota
	phaseReady             // it waits for commandStart
	phaseStarted           // it will start no more ranks
	phaseRanksExited       // its ranks have ended
	phaseNoProcesses       // all their descendants have ended too
	phaseOutputDone        // all their output has left the host
)

// A streamKind says what one of an agent's streams carries. A stream's label holds its kind and a
// number.
type streamKind uint32

const (
	streamStdout  streamKind = iota // the standard output of the rank with that number
	streamStderr                    // the standard error of the rank with that number
	streamStdin                     // the standard input of rank 0
	streamControl                   // the assignment and commands one way, and reports the other
	streamHub                       // one connection to the hub
	streamProgram                   // the file of the program with that number

	labelShift = 24
)

func (k streamKind) label(number int) uint32 { return uint32(k)<<labelShift | uint32(number) }

func splitLabel(label uint32) (streamKind, int) {
	return streamKind(label >> labelShift), int(label & (1<<labelShift - 1))
}
