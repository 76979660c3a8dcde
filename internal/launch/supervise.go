package launch

import (
	"context"
	"sync"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// A supervisor's state belongs to one goroutine, which never waits for output or
// for a host while a rank is alive.
type supervisor struct {
	tether
	job    *Job
	hub    *bootstrap.Hub
	output *output
	fates  *fates
	ending ending
	roll   rollCall

	sites   []*site
	reports chan report
	reached [delivered + 1]int // how many hosts have got to each phase
	begun   bool               // the hosts have had orderStart

	hangUp  context.CancelFunc // closes the channels to all agents
	clients sync.WaitGroup
}

func supervise(job *Job, t tether, export Exporter) (int, error) {
	if err := checkFileLimit(job.Ranks, job.extraFiles()); err != nil {
		return 0, err
	}
	s := &supervisor{tether: t, job: job, fates: newFates(job.Ranks, job.Hosts), reports: make(chan report, 64)}
	var err error
	if s.hub, err = bootstrap.NewHub(job.Ranks); err != nil {
		return 0, err
	}
	if s.output, err = newOutput(job); err != nil {
		return 0, err
	}
	if err := s.serveMetrics(export); err != nil {
		return 0, err
	}
	if err := s.openSites(); err != nil {
		return 0, err
	}
	defer s.closeSites()
	s.watch()
	return s.finish(), nil
}

// watch returns when no process of the job is left on any host within reach.
func (s *supervisor) watch() {
	deadline := s.job.deadline()
	for cut := s.cut; !s.all(cleared); s.decide() {
		select {
		case r := <-s.reports:
			s.hear(r)
		case e := <-s.hub.Events():
			s.fates.heard(e)
		case sig := <-s.signals:
			s.forward(sig.(syscall.Signal))
		case err := <-s.output.failed:
			s.fates.outputFailed(err)
			s.terminate()
		case answers := <-s.roll.answers:
			s.endRoll(answers)
		case <-deadline:
			s.timeUp()
		case <-s.ending.nextEscalation():
			s.escalate()
		case <-cut:
			cut = nil
			s.kill()
			s.hangUp()
		}
	}
}

// decide starts the job, or begins to end it, when the time has come.
func (s *supervisor) decide() {
	switch {
	case !s.begun && (s.fates.failed() || s.ending.stage != running):
		s.kill()
		s.hangUp()
	case !s.begun:
		// No rank starts until every host is there.
		s.begun = s.all(ready)
		if s.begun {
			s.command(order{Kind: orderStart})
		}
	case !s.all(started):
		// A rank's failure does not keep the others from starting, or what a
		// job prints would depend on timing.
	case s.all(idle), s.fates.fatal, s.fates.failed() && !s.job.KeepGoing:
		s.ending.begin()
	}
}

func (s *supervisor) hear(r report) {
	s.hearHub() // what a rank said comes before its exit
	switch r.Kind {
	case reportPhase:
		s.enter(r.from, r.Phase)
	case reportExit:
		s.fates.exited(r.Rank, syscall.WaitStatus(r.Status), s.hub.Exited(r.Rank), r.Prompted)
		if v := s.fates.ranks[r.Rank].failure; v != nil {
			s.carryOn(v.text)
		}
	case reportNotStarted:
		s.fates.notStarted(r.Rank, r.Status, r.Text)
		s.terminate()
	case reportSignal:
		if !s.ending.wasInterrupted() {
			s.interrupt(syscall.Signal(r.Status), r.from.Name)
		}
	case reportRemark:
		s.output.remark("on " + r.from.Name + ": " + r.Text)
	case reportRefusal:
		s.fates.failOutside(statusFailed, "on "+r.from.Name+": "+r.Text)
	case reportLost:
		s.fates.hostLost(r.from.Ranks, r.Text)
		for _, rank := range r.from.Ranks {
			s.hub.Exited(rank)
		}
		s.carryOn(r.Text)
	}
}

func (s *supervisor) hearHub() {
	for len(s.hub.Events()) > 0 {
		s.fates.heard(<-s.hub.Events())
	}
}

// carryOn tells the user at once of a failure that does not end the job.
func (s *supervisor) carryOn(failure string) {
	if s.job.KeepGoing && s.begun && !s.fates.fatal && s.fates.left > 0 && s.ending.stage == running {
		s.output.remark(failure + "; the others go on")
	}
}

// finish delivers the remaining output, then the verdict, and returns the exit
// status. It waits for a slow reader unless the job is being interrupted.
func (s *supervisor) finish() int {
	s.hearHub()
	v := s.fates.verdict()
	drained := make(chan struct{})
	go func(done chan<- struct{}, text string) {
		s.output.drain(text)
		close(done)
	}(drained, v.text)
	var giveUp <-chan time.Time
	for drained != nil || !s.all(delivered) {
		if giveUp == nil && s.ending.wasInterrupted() {
			giveUp = time.After(signalGrace)
		}
		select {
		case <-drained:
			drained = nil
		case r := <-s.reports:
			s.hear(r)
		case sig := <-s.signals:
			s.forward(sig.(syscall.Signal))
		case <-giveUp:
			return s.fates.verdict().status
		case <-s.cut:
			return statusFailed
		}
	}
	if len(s.output.failed) > 0 {
		s.fates.outputFailed(<-s.output.failed)
	}
	if v.status == 0 { // output may have been lost since
		v = s.fates.verdict()
		s.output.say(v.text)
	}
	return v.status
}
