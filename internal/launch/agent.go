package launch

import (
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/launch/mux"
)

// agentSetup is what an agent's command line says.
type agentSetup struct {
	Timeout  time.Duration // how long the supervisor bears silence
	StageDir string        // where it may stage programs, if anywhere; the shell removes it
}

// guardAgent is the first process of an agent.
func guardAgent(args []string) (int, error) {
	timeout, err := time.ParseDuration(args[0])
	if err != nil || timeout < time.Millisecond || len(args) > 2 {
		return 0, errors.New(agentFlag + " is for gompirun's own use")
	}
	setup := &agentSetup{Timeout: timeout}
	if len(args) == 2 {
		setup.StageDir = args[1]
	}
	nameProcess(agentName)
	return guard(mandate{Agent: setup}, uintptr(syscall.Stdin)), nil
}

// An agent runs one host's crew for a supervisor elsewhere.
type agent struct {
	agentSetup
	assignment
	session *mux.Session
	env     []string // what ranks inherit
	copying sync.WaitGroup

	mu      sync.Mutex
	reports *gob.Encoder
}

// runAgent returns when the supervisor has hung up or is lost, and no rank is left.
func runAgent(setup agentSetup, t tether) error {
	if _, err := fmt.Print("\n", greeting, protocolVersion, "\n"); err != nil {
		return err
	}
	// The agent gives up first, so that its ranks are gone when the supervisor says so.
	patience := setup.Timeout * 3 / 4
	a := &agent{agentSetup: setup, session: mux.New(os.Stdin, os.Stdout, patience, nil)}
	control := a.session.Open(streamControl.label(0))
	a.reports = gob.NewEncoder(control)
	go a.listen(t)

	from := gob.NewDecoder(control)
	if err := from.Decode(&a.assignment); err != nil {
		return fmt.Errorf("reading the job from the launcher: %w", err)
	}
	if spawner, err := a.prepare(); err != nil {
		a.tell(report{Kind: reportRefusal, Text: err.Error()})
	} else {
		runCrew(spawner, takeOrders(from), a.tell)
		a.copying.Wait()
	}
	a.tell(report{Kind: reportPhase, Phase: delivered})
	<-a.session.Done()
	if errors.Is(a.session.Err(), mux.ErrSilent) {
		return fmt.Errorf("no word from the launcher for %v", patience)
	}
	return nil
}

// listen passes on the signals that end a job, and hangs up if the agent's first process dies.
func (a *agent) listen(t tether) {
	for {
		select {
		case sig := <-t.signals:
			if sig != syscall.SIGTSTP && sig != syscall.SIGCONT {
				a.tell(report{Kind: reportSignal, Status: int(sig.(syscall.Signal))})
			}
		case <-t.cut:
			a.session.Close()
			return
		}
	}
}

// takeOrders ends the supervisor's orders with one to kill.
func takeOrders(from *gob.Decoder) <-chan order {
	orders := make(chan order, pendingOrders)
	go func() {
		for {
			var o order
			if from.Decode(&o) != nil {
				orders <- order{Kind: orderKill}
				return
			}
			orders <- o
		}
	}()
	return orders
}

func (a *agent) tell(r report) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.reports.Encode(r) // the end of the session is noticed by takeOrders
}

func (a *agent) prepare() (*spawner, error) {
	if err := checkFileLimit(len(a.Seats), 0); err != nil {
		return nil, err
	}
	addr, err := relayHub(a.session)
	if err != nil {
		return nil, err
	}
	a.env = with(os.Environ(), a.Forwarded...)
	astray := os.Chdir(a.Dir) != nil
	if !astray {
		a.env = with(a.env, "PWD="+a.Dir)
	}
	commands, warn := make([]command, len(a.Programs)), false
	for i := range a.Seats {
		s := &a.Seats[i]
		s.Identity = with(s.Identity, bootstrap.EnvAddr+"="+addr)
		if commands[s.Program].argv == nil {
			commands[s.Program] = a.locate(s.Program, astray)
			warn = warn || astray && a.Programs[s.Program].Dir == ""
		}
	}
	if warn {
		here, _ := os.Getwd()
		a.tell(report{Kind: reportRemark, Text: fmt.Sprintf("no directory %q: ranks start in %q", a.Dir, here)})
	}
	var stdin, feed *os.File
	if a.Seats[0].Rank == 0 {
		if stdin, feed, err = os.Pipe(); err != nil {
			return nil, err
		}
		go pour(feed, a.session.Open(streamStdin.label(0)))
	}
	return newSpawner(&a.assignment, commands, stdin, a.openOutput)
}

func (a *agent) openOutput(kind streamKind, rank int) destination {
	a.copying.Add(1)
	return relayedOutput{a.session.Open(kind.label(rank)), a.copying.Done}
}
