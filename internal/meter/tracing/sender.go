package tracing

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/guard"
)

const (
	// A rank compares its clock with the collector's during Init, and again every syncEvery, since clocks drift.
	firstPings, laterPings = 16, 3
	syncEvery              = 5 * time.Second

	// A call is reported as unfinished once it has waited for unfinishedAfter, and again after as long if nothing else happens.
	unfinishedAfter = 100 * time.Millisecond

	// A failing call waits for its report to be sent, unless another has done so within failedEvery. The first on a broken
	// communicator also waits for the trace to be written, if the collector asks for that.
	failedWait, failedEvery, brokenWait = 200 * time.Millisecond, 100 * time.Millisecond, 2 * time.Second
	// A report has so many times Welcome.Latest of the rank's first calls, when it is busy and when it is not.
	busyBacklog, idleBacklog = 4, 128
	// closeWait bounds the wait for the last report.
	closeWait = 2 * time.Second
)

// Connection says how a rank reports.
type Connection struct {
	Conn   net.Conn
	Hello  Hello
	Logger *slog.Logger
	// Unfinished returns the calls that have been waiting for at least a given time.
	Unfinished func(atLeast time.Duration) []Unfinished
}

// sender is the state of the goroutine that reports.
type sender struct {
	Connection
	tracer  *Tracer
	welcome Welcome
	encoder *gob.Encoder
	decoder *gob.Decoder

	origin             anchor
	spare              []Event
	offset             *Bounds // that has not been reported
	synced, reported   time.Duration
	wasWaiting         bool
	calls, callsBefore uint64 // at the latest report, and at the one before
	paused             time.Duration

	flushes    chan flush
	done       chan struct{}
	lastFailed atomic.Int64 // a reading of backoff.Now
}

// flush asks for a report now.
type flush struct {
	last, broken bool
	sent         chan struct{}
}

// Connect begins to report, before the first call. It owns the connection. The context governs only this call.
func (t *Tracer) Connect(ctx context.Context, c Connection) error {
	s := &sender{
		Connection: c, tracer: t, encoder: gob.NewEncoder(c.Conn), decoder: gob.NewDecoder(c.Conn),
		origin: newAnchor(t.stopwatch), flushes: make(chan flush), done: make(chan struct{}),
	}
	stop := guard.CloseWhenDone(ctx, c.Conn)
	welcome, err := s.greet()
	if !stop() || err != nil {
		c.Conn.Close()
		return errors.Join(err, ctx.Err())
	}
	t.follow(welcome)
	t.sender, s.welcome = s, welcome
	go s.run()
	return nil
}

func (s *sender) greet() (w Welcome, err error) {
	if err := s.encoder.Encode(s.Hello); err != nil {
		return w, err
	}
	if err := s.decoder.Decode(&w); err != nil {
		return w, err
	}
	if w.Latest < 1 || w.Latest > maxPending || w.First < 0 || w.First > MaxFirst || w.Interval <= 0 {
		return w, fmt.Errorf("the collector asks for %d calls every %v", w.Latest, w.Interval)
	}
	if !w.OwnClock {
		err = s.sync(firstPings)
	}
	if err == nil {
		err = s.report(0, flush{})
	}
	return w, err
}

// sync finds bounds for the offset of the collector's clock, which it has read between a ping's leaving and the pong's arrival.
func (s *sender) sync(pings int) error {
	b := Bounds{math.MinInt64, math.MaxInt64}
	for range pings {
		var pong Pong
		sent := HostClock()
		if err := s.encoder.Encode(Report{Ping: true}); err != nil {
			return err
		}
		if err := s.decoder.Decode(&pong); err != nil {
			return err
		}
		b = Bounds{max(b.Least, pong.Now-HostClock()), min(b.Most, pong.Now-sent)}
	}
	s.offset, s.synced = &b, backoff.Now()
	return nil
}

func (s *sender) run() {
	defer close(s.done)
	defer s.tracer.stop()
	defer s.Conn.Close()
	w := &s.welcome
	timer := time.NewTimer(w.Interval)
	defer timer.Stop()
	for busy := false; ; {
		var f flush
		fromBacklog := idleBacklog * w.Latest
		if busy {
			fromBacklog = busyBacklog * w.Latest
		}
		select {
		case f = <-s.flushes:
			fromBacklog = w.First + w.Latest
		case <-timer.C:
		}
		err := s.report(fromBacklog, f)
		if f.sent != nil {
			close(f.sent)
		}
		if err == nil && !f.last && !w.OwnClock && backoff.Now()-s.synced > syncEvery {
			err = s.sync(laterPings)
		}
		if err != nil {
			s.Logger.Warn("the trace lacks this rank's further calls, since it has lost the collector", "cause", err)
		}
		if err != nil || f.last {
			return
		}
		busy = s.isBusy()
		if busy {
			timer.Reset(BusyFactor * w.Interval)
		} else {
			timer.Reset(w.Interval)
		}
	}
}

// isBusy reports whether the rank's calls have been so short, since it was last asked, that it would notice each report.
func (s *sender) isBusy() bool {
	calls, passed := s.calls-s.callsBefore, backoff.Now()-s.paused
	s.callsBefore, s.paused = s.calls, backoff.Now()
	return time.Duration(calls)*s.welcome.Long > passed
}

// report sends a report, unless it would say nothing new.
func (s *sender) report(fromBacklog int, f flush) error {
	r := s.tracer.takeReport(s.spare, fromBacklog)
	now := newAnchor(s.tracer.stopwatch)
	convert(r.Events, s.origin, now)
	r.Now, r.Offset, r.Last, r.Unfinished = now.clock, s.offset, f.last, s.Unfinished(unfinishedAfter)
	r.Broken = f.broken && s.welcome.Writes
	s.spare, s.offset, s.calls = r.Events, nil, r.Calls

	waiting := len(r.Unfinished) > 0
	hasNews := f.sent != nil || r.Offset != nil || len(r.Tracks)+len(r.Shapes)+len(r.Events)+len(r.Totals)+len(r.ClosedTracks) > 0 || waiting != s.wasWaiting
	if !hasNews && (!waiting || backoff.Now()-s.reported < unfinishedAfter) {
		return nil
	}
	s.reported, s.wasWaiting = backoff.Now(), waiting
	if err := s.encoder.Encode(r); err != nil || !r.Broken {
		return err
	}
	return s.decoder.Decode(new(Pong))
}

// flushWithin has a report sent, and waits for that for a limited time.
func (s *sender) flushWithin(limit time.Duration, f flush) {
	f.sent = make(chan struct{})
	expired := time.NewTimer(limit)
	defer expired.Stop()
	select {
	case s.flushes <- f:
	case <-s.done:
		return
	case <-expired.C:
		return
	}
	select {
	case <-f.sent:
	case <-expired.C:
	}
}

// Failed sends a report at once, since the program may exit after a call that has failed. broken says whether the communicator is.
func (k *Track) Failed(broken bool) {
	s := k.tracer.sender
	if s == nil {
		return
	}
	now, before := backoff.Now(), s.lastFailed.Load()
	switch {
	case broken && !k.broken.Swap(true):
		s.flushWithin(brokenWait, flush{broken: true})
	case before == 0 || now-time.Duration(before) >= failedEvery:
		s.flushWithin(failedWait, flush{})
	default:
		return
	}
	s.lastFailed.Store(int64(backoff.Now()))
}

// Close sends the last report, and disconnects. It may be called again, and also if the tracer has not connected.
func (t *Tracer) Close() {
	if s := t.sender; s != nil {
		s.flushWithin(closeWait, flush{last: true})
		s.Conn.Close()
		<-s.done
	}
	t.stop()
}
