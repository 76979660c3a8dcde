package launch

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/launch/mux"
)

// agentArgs holds the arguments on an agent's command line.
type agentArgs struct {
	Timeout  time.Duration // how long the supervisor waits for a heartbeat
	StageDir string        // where to put staged programs, or empty
}

// removeStageDir is called by both of an agent's processes, in case one of them is killed.
func (args agentArgs) removeStageDir() {
	if strings.HasPrefix(filepath.Base(args.StageDir), stagePrefix) {
		_ = os.RemoveAll(args.StageDir) // nobody is left to tell
	}
}

// runAgentParent runs an agent's parent process, and returns its exit status.
func runAgentParent(args []string) (int, error) {
	timeout, err := time.ParseDuration(args[0])
	if err != nil || timeout < time.Millisecond || len(args) > 2 {
		return 0, errors.New(agentFlag + " is for gompirun's own use")
	}
	setup := &agentArgs{Timeout: timeout}
	if len(args) == 2 {
		setup.StageDir = args[1]
	}
	defer setup.removeStageDir()
	nameProcess(agentName)
	return runParent(role{Agent: setup}, uintptr(syscall.Stdin)), nil
}

// An agent runs the ranks of one host on behalf of the supervisor.
type agent struct {
	agentArgs
	assignment
	session *mux.Session
	proxy   *hubProxy
	env     []string // what ranks inherit
	copying sync.WaitGroup

	mu      sync.Mutex
	reports *gob.Encoder
}

// runAgent runs an agent's child process. It returns once the supervisor has disconnected or timed
// out, and no rank is left.
func runAgent(setup agentArgs, mpsDir string, parent parentLink) error {
	defer setup.removeStageDir()
	if _, err := fmt.Print("\n", greeting, protocolVersion, "\n"); err != nil {
		return err
	}
	// The agent times out first, so that its ranks are gone when the supervisor reports the host as
	// lost.
	timeout := setup.Timeout * 3 / 4
	a := &agent{agentArgs: setup, session: mux.New(os.Stdin, os.Stdout, timeout, nil)}
	control := a.session.Open(streamControl.label(0))
	a.reports = gob.NewEncoder(control)
	go a.watchParent(parent)

	from := gob.NewDecoder(control)
	if err := from.Decode(&a.assignment); err != nil {
		return fmt.Errorf("reading the job from the launcher: %w", err)
	}
	if a.MPS && a.MPSDir == "" {
		a.MPSDir = mpsDir
	}
	if spawner, err := a.prepare(); err != nil {
		a.sendReport(report{Kind: reportSetupFailed, Text: err.Error()})
	} else {
		runRanks(spawner, a.MPSDir, receiveCommands(from), a.sendReport)
		a.copying.Wait()
		a.proxy.drain()
	}
	a.sendReport(report{Kind: reportPhase, Phase: phaseOutputDone})
	<-a.session.Done()
	if errors.Is(a.session.Err(), mux.ErrTimeout) {
		return fmt.Errorf("no word from the launcher for %v", timeout)
	}
	return nil
}

// watchParent reports notices and the signals that end a job to the supervisor, and disconnects if
// the agent's parent process dies.
func (a *agent) watchParent(parent parentLink) {
	for {
		select {
		case received := <-parent.signals:
			switch sig := received.(syscall.Signal); {
			case isNotice(sig):
				a.sendReport(report{Kind: reportNotice, Text: unix.SignalName(sig)})
			case sig != syscall.SIGTSTP && sig != syscall.SIGCONT:
				a.sendReport(report{Kind: reportSignal, Status: int(sig)})
			}
		case <-parent.closed:
			a.session.Close()
			return
		}
	}
}

// receiveCommands delivers the supervisor's commands. When the connection ends, it adds a
// commandKill.
func receiveCommands(from *gob.Decoder) <-chan command {
	commands := make(chan command, maxPendingCommands)
	go func() {
		for {
			var cmd command
			if from.Decode(&cmd) != nil {
				commands <- command{Kind: commandKill}
				return
			}
			commands <- cmd
		}
	}()
	return commands
}

func (a *agent) sendReport(r report) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.reports.Encode(r) // receiveCommands notices if the session has ended
}

// prepare sets up what the ranks need: the hub's proxy, the working directory, the programs and
// rank 0's input.
func (a *agent) prepare() (*spawner, error) {
	if err := checkFileLimit(len(a.Seats), 0); err != nil {
		return nil, err
	}
	var err error
	if a.proxy, err = newHubProxy(a.session); err != nil {
		return nil, err
	}
	a.env = with(os.Environ(), a.Forwarded...)
	noWorkDir := os.Chdir(a.Dir) != nil
	if !noWorkDir {
		a.env = with(a.env, "PWD="+a.Dir)
	}
	resolved, warn := make([]resolvedProgram, len(a.Programs)), false
	for i := range a.Seats {
		s := &a.Seats[i]
		s.Identity = with(s.Identity, bootstrap.EnvAddr+"="+a.proxy.addr)
		if resolved[s.Program].argv == nil {
			resolved[s.Program] = a.locate(s.Program, noWorkDir)
			warn = warn || noWorkDir && a.Programs[s.Program].Dir == ""
		}
	}
	if warn {
		here, _ := os.Getwd()
		a.sendReport(report{Kind: reportWarning, Text: fmt.Sprintf("no directory %q: ranks start in %q", a.Dir, here)})
	}
	var stdin, feed *os.File
	if a.Seats[0].Rank == 0 {
		if stdin, feed, err = os.Pipe(); err != nil {
			return nil, err
		}
		go copyAndClose(feed, a.session.Open(streamStdin.label(0)))
	}
	return newSpawner(&a.assignment, resolved, stdin, a.openOutput)
}

func (a *agent) openOutput(kind streamKind, rank int) destination {
	a.copying.Add(1)
	return forwardedOutput{a.session.Open(kind.label(rank)), a.copying.Done}
}
