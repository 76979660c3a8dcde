// Package collector gathers the reports of a job's ranks, aligns their clocks, and finds out for whom each call has waited. From
// that it writes the job's trace and its summary. Its memory is bounded, however long the job runs.
//
// Methods may run concurrently.
package collector

import (
	"context"
	"encoding/gob"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
)

// Collector holds what the ranks have reported.
type Collector struct {
	options Options
	clock   string // the name of its own
	welcome tracing.Welcome
	began   int64

	writer  *writer    // nil without KeepWritten
	writing sync.Mutex // held while the file is written

	mu       sync.Mutex
	changed  chan struct{} // closed and replaced when a connection ends
	conns    map[net.Conn]bool
	closed   bool
	reports  uint64
	ranks    []rank
	clocks   map[string]*clock
	totals   map[totalKey]*total
	arrivals arrivals
}

// New returns the collector of a job that has some ranks. clockName is the tracing.ClockName of this process. If there is to be a
// trace, New makes sure that it can be written.
func New(options Options, ranks int, clockName string) (*Collector, error) {
	c := &Collector{
		options: options, clock: clockName, welcome: welcomeFor(options.Calls, ranks), began: tracing.HostClock(),
		changed: make(chan struct{}), conns: map[net.Conn]bool{},
		ranks: make([]rank, ranks), clocks: map[string]*clock{}, totals: map[totalKey]*total{},
	}
	for i := range c.ranks {
		c.ranks[i].blame = newBlame(ranks)
	}
	c.arrivals.limit = max(options.Calls, defaultCalls)
	if options.File == "" {
		return c, nil
	}
	for i := range c.ranks {
		c.ranks[i].kept.limit = c.welcome.First
	}
	var err error
	if c.options.File, err = resolve(options.File); err != nil {
		return nil, writeError(options.File, err)
	}
	return c, c.Write()
}

// welcomeFor divides the calls of the trace among the ranks, and has them report at most about half a million calls a second together.
func welcomeFor(calls, ranks int) tracing.Welcome {
	return tracing.Welcome{
		First:    max(calls/ranks, 2),
		Long:     max(100*time.Microsecond, time.Duration(ranks)*5*time.Microsecond),
		Latest:   max(min(32, 512/ranks), 2),
		Interval: max(20*time.Millisecond, time.Duration(ranks)*100*time.Microsecond),
	}
}

// Serve takes the reports of one rank until its connection ends, and closes that.
func (c *Collector) Serve(conn net.Conn) {
	defer conn.Close()
	if !c.track(conn) {
		return
	}
	defer c.untrack(conn)
	var hello tracing.Hello
	decoder, encoder := gob.NewDecoder(conn), gob.NewEncoder(conn)
	if decoder.Decode(&hello) != nil || hello.Rank < 0 || hello.Rank >= len(c.ranks) || hello.Size != len(c.ranks) {
		return
	}
	c.ranks[hello.Rank].serving.Lock()
	defer c.ranks[hello.Rank].serving.Unlock()
	s, welcome := c.newSession(hello)
	defer s.end()
	for err := encoder.Encode(welcome); err == nil; {
		var r tracing.Report
		switch err = decoder.Decode(&r); {
		case err != nil:
		case r.Ping:
			err = encoder.Encode(tracing.Pong{Now: tracing.HostClock()})
		default:
			err = s.take(&r)
		}
		if err == nil && r.Broken {
			c.awaitWrite()
			err = encoder.Encode(tracing.Pong{})
		}
	}
}

var errMalformed = errors.New("the report is malformed")

func (c *Collector) track(conn net.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.conns[conn] = true
	}
	return !c.closed
}

func (c *Collector) untrack(conn net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.conns, conn)
	close(c.changed)
	c.changed = make(chan struct{})
}

// Drain waits until no rank is connected, or ctx ends.
func (c *Collector) Drain(ctx context.Context) {
	for ctx.Err() == nil {
		c.mu.Lock()
		connected, changed := len(c.conns), c.changed
		c.mu.Unlock()
		if connected == 0 {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Close disconnects the ranks. What they have reported can still be written.
func (c *Collector) Close() {
	if c.writer != nil {
		c.writer.tasks.Close()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for conn := range c.conns {
		conn.Close()
	}
}

// Exited notes how the process of a rank has failed, such as "was killed by signal 9".
func (c *Collector) Exited(rank int, how string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ranks[rank].exit = how
}
