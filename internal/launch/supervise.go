package launch

import (
	"context"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// A supervisor decides when a job starts and ends. One goroutine owns its state, and never blocks
// on output or on a host while a rank is alive.
type supervisor struct {
	parentLink
	job      *Job
	mpsDir   string // see role.MPSDir
	hub      *bootstrap.Hub
	output   *output
	states   *rankStates
	shutdown shutdown
	query    statusQuery
	trace    jobTrace

	hosts   []*hostState
	reports chan report
	reached [phaseOutputDone + 1]int // how many hosts have got to each phase
	started bool                     // commandStart has been sent

	disconnect context.CancelFunc // closes the connections to all agents
	shells     sync.WaitGroup
}

func supervise(job *Job, mpsDir string, parent parentLink, export Exporter) (int, error) {
	trace, err := newJobTrace(job)
	if err != nil {
		return 0, err
	}
	if err := checkFileLimit(job.Ranks, job.extraFiles()+trace.files(job.Ranks)); err != nil {
		return 0, err
	}
	s := &supervisor{parentLink: parent, job: job, mpsDir: mpsDir, states: newRankStates(job.Ranks, job.Hosts), reports: make(chan report, 64)}
	if s.hub, err = bootstrap.NewHub(job.Ranks); err != nil {
		return 0, err
	}
	s.trace = trace
	if trace.Collector != nil {
		s.hub.ServeTraces(trace.Serve)
	}
	if s.output, err = newOutput(job); err != nil {
		return 0, err
	}
	if err := s.serveMetrics(export); err != nil {
		return 0, err
	}
	if err := s.startHosts(); err != nil {
		return 0, err
	}
	defer s.closeHosts()
	s.watch()
	return s.finish(), nil
}

// watch handles events until no process of the job is left on any host that can be reached.
func (s *supervisor) watch() {
	deadline := s.job.deadline()
	for cut := s.closed; !s.allReached(phaseNoProcesses); s.decide() {
		select {
		case r := <-s.reports:
			s.handleReport(r)
		case e := <-s.hub.Events():
			s.states.hubEvent(e)
		case sig := <-s.signals:
			s.forward(sig.(syscall.Signal))
		case err := <-s.output.failed:
			s.states.outputFailed(err)
			s.terminate()
		case answers := <-s.query.answers:
			s.printStatus(answers)
		case <-deadline:
			s.timeUp()
		case <-s.shutdown.nextEscalation():
			s.escalate()
		case <-cut:
			cut = nil
			s.kill()
			s.disconnect()
		}
	}
}

// decide starts the job, or begins to end it, when the time has come.
func (s *supervisor) decide() {
	switch {
	case !s.started && (s.states.failed() || s.shutdown.step != stepNone):
		s.kill()
		s.disconnect()
	case !s.started:
		// No rank starts until every host is ready.
		s.started = s.allReached(phaseReady)
		if s.started {
			s.broadcast(command{Kind: commandStart})
		}
	case !s.allReached(phaseStarted):
		// A rank's failure does not keep the others from starting, or what a
		// job prints would depend on timing.
	case s.allReached(phaseRanksExited), s.states.fatal, s.states.failed() && !s.job.KeepGoing:
		s.shutdown.begin()
	}
}

func (s *supervisor) handleReport(r report) {
	s.drainHubEvents() // a rank's events must be handled before its exit
	switch r.Kind {
	case reportPhase:
		s.enter(r.from, r.Phase)
	case reportExit:
		s.states.exited(r.Rank, syscall.WaitStatus(r.Status), s.hub.Exited(r.Rank), r.Prompted)
		if v := s.states.ranks[r.Rank].failure; v != nil {
			s.reportSurvivedFailure(v.text)
		}
	case reportNotStarted:
		s.states.notStarted(r.Rank, r.Status, r.Text)
		s.terminate()
	case reportSignal:
		if !s.shutdown.wasInterrupted() {
			s.interrupt(syscall.Signal(r.Status), r.from.Name)
		}
	case reportWarning:
		s.output.printAsync("on " + r.from.Name + ": " + r.Text)
	case reportSetupFailed:
		s.states.failExternal(exitFailed, "on "+r.from.Name+": "+r.Text)
	case reportLost:
		s.states.hostLost(r.from.Ranks, r.Text)
		for _, rank := range r.from.Ranks {
			s.hub.Exited(rank)
		}
		s.reportSurvivedFailure(r.Text)
	}
}

func (s *supervisor) drainHubEvents() {
	for len(s.hub.Events()) > 0 {
		s.states.hubEvent(<-s.hub.Events())
	}
}

// reportSurvivedFailure tells the user at once about a failure that does not end the job.
func (s *supervisor) reportSurvivedFailure(failure string) {
	if s.job.KeepGoing && s.started && !s.states.fatal && s.states.remaining > 0 && s.shutdown.step == stepNone {
		s.output.printAsync(failure + "; the others go on")
	}
}

// finish delivers the remaining output, prints the reason for a failure, and returns the exit
// status. It waits for a slow reader unless the job was interrupted.
func (s *supervisor) finish() int {
	s.drainHubEvents()
	messages := s.finishTrace()
	v := s.states.outcome()
	drained := make(chan struct{})
	if v.text != "" {
		messages = append(messages, v.text)
	}
	go func(done chan<- struct{}, text string) {
		s.output.drain(text)
		close(done)
	}(drained, strings.Join(messages, "\n"+messagePrefix))
	var giveUp <-chan time.Time
	for drained != nil || !s.allReached(phaseOutputDone) {
		if giveUp == nil && s.shutdown.wasInterrupted() {
			giveUp = time.After(signalGrace)
		}
		select {
		case <-drained:
			drained = nil
		case r := <-s.reports:
			s.handleReport(r)
		case sig := <-s.signals:
			s.forward(sig.(syscall.Signal))
		case <-giveUp:
			return s.states.outcome().status
		case <-s.closed:
			return exitFailed
		}
	}
	if len(s.output.failed) > 0 {
		s.states.outputFailed(<-s.output.failed)
	}
	if v.status == 0 { // output may have been lost since
		v = s.states.outcome()
		s.output.print(v.text)
	}
	return v.status
}
