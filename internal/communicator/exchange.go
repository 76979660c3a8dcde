package communicator

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/p2p"
)

// Exchange is a fixed set of sends and receives, with work before and after them. It can run any number of times, but only
// once at a time. Each message fills the buffer of its receive exactly. Any failure of a run breaks the communicator, since
// some of its messages may have passed and others not.
type Exchange struct {
	Comm            *Comm
	Name            string // for errors and reports
	Sends, Receives []ExchangeMessage
	Work            ExchangeWork

	closed  atomic.Bool
	running atomic.Bool // Run has been called, and has not returned

	mu      sync.Mutex   // held during Run
	own     exchangeRun  // that of Run
	started *exchangeRun // the latest of Start, or nil
}

// ExchangeMessage is a send or a receive of an Exchange. Its Width is 1.
type ExchangeMessage struct {
	Message
	// InPlace, if not nil, writes the message of a send, or reads that of a receive. If it can be given the bytes in shared memory, the
	// Buffer is not used. It may be called twice, on any goroutine, and must not call the communicator. It is for host memory alone.
	InPlace func(message []byte)
}

// ExchangeWork is what a run of an Exchange does besides its messages. If Before fails, the run does nothing else.
type ExchangeWork interface {
	// Before comes first.
	Before() error
	// Between comes when the sends have begun.
	Between()
	// After comes when all messages have ended, and is told whether they have all succeeded.
	After(succeeded bool) error
}

// exchangeRun is one run of an Exchange.
type exchangeRun struct {
	exchange *Exchange
	ops      []*operation // the run of Run uses them again
	// messages has a request for each message that has not taken the fast path, and of has that message.
	messages []Request
	of       []*ExchangeMessage

	mu       sync.Mutex
	finished bool
	err      error
	done     chan struct{} // nil until somebody asks for it
}

var (
	errRunning        = errors.New("the previous exchange is not over")
	errExchangeClosed = errors.New("it was closed during an exchange")
)

// Run carries out the exchange, and waits for it.
func (x *Exchange) Run(ctx context.Context) error {
	if !x.mu.TryLock() {
		return x.Comm.CallError(x.Name, errRunning)
	}
	defer x.mu.Unlock()
	x.running.Store(true)
	defer x.running.Store(false)
	w := newWaiter()
	defer w.free()
	var o observation
	if ctx != nil {
		o.begin(ctx, x.Comm, history.Exchange)
	}
	err := x.begin(ctx, &x.own, &w.Waiter)
	if err == nil {
		defer x.Comm.release()
		w.ticket = x.Comm.recordCall(history.Exchange, nearFrames)
		w.awaitAll(ctx, x.own.messages)
		err = x.own.result(ctx)
	}
	if o.active() {
		o.end(x.outcome(w.awaited(), err))
	}
	return err
}

func (x *Exchange) outcome(awaited int, err error) messageOutcome {
	outcome := messageOutcome{peer: noPeer, awaited: awaited, err: err}
	for i := range x.Sends {
		outcome.bytes += x.Sends[i].Buffer.Size()
	}
	return outcome
}

// Start begins a run whose messages advance without its caller.
func (x *Exchange) Start() (Request, error) {
	if !x.mu.TryLock() {
		return Request{}, x.Comm.CallError(x.Name, errRunning)
	}
	defer x.mu.Unlock()
	run := new(exchangeRun)
	var o observation
	o.begin(context.Background(), x.Comm, history.StartExchange)
	err := x.begin(context.Background(), run, nil)
	if o.active() {
		o.end(x.outcome(noPeer, err))
	}
	if err != nil {
		return Request{}, err
	}
	x.Comm.recordCall(history.StartExchange, nearFrames)
	x.Comm.release()
	x.started = run
	return Request{exchange: run}, nil
}

// begin starts the messages of a run. Unless it returns an error, the caller holds a reference on the communicator.
func (x *Exchange) begin(ctx context.Context, run *exchangeRun, w *p2p.Waiter) error {
	c := x.Comm
	if err := c.acquire(ctx); err != nil {
		return c.CallError(x.Name, err)
	}
	if err := x.prepare(ctx); err != nil {
		c.release()
		return c.CallError(x.Name, err)
	}
	c.env.Clock.Release()
	run.exchange, run.finished, run.messages, run.of = x, false, run.messages[:0], run.of[:0]
	for i := range x.Sends {
		run.send(&x.Sends[i], w)
	}
	x.Work.Between()
	for i := range x.Receives {
		m := &x.Receives[i]
		if w == nil || m.InPlace == nil || !m.mayBeFast() || !c.messages.TryConsume(c.rankOf(m.Peer), int64(m.Tag), m.Buffer.Size(), m.InPlace) {
			run.start(m, w)
		}
	}
	return nil
}

// send begins a send. One that is written in place goes straight into its link if it is short. If it is long, a neighbour reads it in
// the buffer, which saves two copies and costs an answer.
func (run *exchangeRun) send(m *ExchangeMessage, w *p2p.Waiter) {
	if m.InPlace != nil {
		c := run.exchange.Comm
		peer := c.rankOf(m.Peer)
		if m.mayBeFast() && c.messages.TryProduce(peer, int64(m.Tag), m.Buffer.Size(), m.InPlace) {
			return
		}
		m.InPlace(m.Buffer.Bytes())
		m.Synchronous = m.Buffer.Size() > MaxFastPath && c.env.Endpoint.CanLendTo(peer)
	}
	run.start(m, w)
}

func (run *exchangeRun) start(m *ExchangeMessage, w *p2p.Waiter) {
	if len(run.ops) == len(run.messages) {
		run.ops = append(run.ops, new(operation))
	}
	op := run.ops[len(run.messages)]
	run.messages, run.of = append(run.messages, Request{op: op}), append(run.of, m)
	op.transfer.Consume, op.partOf = m.InPlace, run.exchange.Name
	op.start(run.exchange.Comm, &m.Message, w)
}

func (x *Exchange) prepare(ctx context.Context) error {
	if x.closed.Load() {
		return fault.ErrClosed
	}
	if run := x.started; run != nil {
		if !run.ended() {
			return errRunning
		}
		_ = run.result(ctx) // a failure has broken the communicator
		x.started = nil
	}
	if err := x.Comm.Err(); err != nil {
		return err
	}
	if err := x.Work.Before(); err != nil {
		return x.Comm.Fail(err)
	}
	return nil
}

// Close ends a run that is not over, and waits for it. It reports whether it is the first Close.
func (x *Exchange) Close() (first bool) {
	first = !x.closed.Swap(true)
	if first && x.running.Load() {
		_ = x.Comm.Fail(errExchangeClosed) // Run reports it
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if run := x.started; run != nil {
		if !run.ended() {
			_ = x.Comm.Fail(errExchangeClosed) // the request reports it
		}
		_ = WaitAll(context.Background(), []Request{{exchange: run}})
	}
	x.started = nil
	return first
}

func (run *exchangeRun) ended() bool {
	return !slices.ContainsFunc(run.messages, Request.pendingMessage)
}

// advance is one poll of a program that does not wait.
func (run *exchangeRun) advance() {
	run.exchange.Comm.makeProgress()
	reportFailures(context.Background(), run.messages)
	if i := slices.IndexFunc(run.messages, Request.pendingMessage); i >= 0 {
		run.messages[i].op.follow(followAfter)
	}
}

// result returns the outcome of a run whose messages have ended. The first call does the work that follows them.
func (run *exchangeRun) result(ctx context.Context) error {
	run.mu.Lock()
	defer run.mu.Unlock()
	if run.finished {
		return run.err
	}
	x, c := run.exchange, run.exchange.Comm
	c.env.Clock.Acquire()
	var failure error
	for i, r := range run.messages {
		m := run.of[i]
		s, err := r.result(ctx)
		if m.Verb == Recv && (err == nil || errors.Is(err, fault.ErrTruncated)) && s != m.exactStatus() {
			err = fault.MessageMismatch("rank %d sent %d bytes, and rank %d expects %d: they differ in a size, a width or a type", m.Peer, s.Len, c.Rank(), m.Buffer.Size())
		} else if wrapped, isError := errors.AsType[*fault.Error](err); isError {
			err = wrapped.Err
		} else if m.Verb == Recv && m.InPlace != nil && !r.op.transfer.Consumed {
			m.InPlace(m.Buffer.Bytes())
		}
		failure = cmp.Or(failure, err)
	}
	failure = cmp.Or(failure, x.Work.After(failure == nil))
	run.finished, run.err = true, nil
	if failure == nil {
		return nil
	}
	cause := c.Fail(failure)
	if !errors.Is(failure, fault.ErrClosed) {
		failure = cause
	}
	run.err = fault.Wrap(x.Name, c.group.Name, 0, failure)
	return run.err
}

// doneChan returns a channel that is closed once the run has its result.
func (run *exchangeRun) doneChan() <-chan struct{} {
	run.mu.Lock()
	defer run.mu.Unlock()
	if run.finished {
		return p2p.Closed
	}
	if run.done != nil {
		return run.done
	}
	ctx := context.Background()
	var pending sync.WaitGroup
	for i, r := range run.messages {
		ended := r.Done()
		pending.Go(func() {
			<-ended
			reportFailures(ctx, run.messages[i:i+1])
		})
	}
	run.done = make(chan struct{})
	go func() {
		defer close(run.done)
		pending.Wait()
		_ = run.result(ctx) // Wait and Test give it again
	}()
	return run.done
}

func (r Request) isExchange() bool { return r.exchange != nil }

// withMessages returns some requests with the messages of each exchange in its place.
func withMessages(requests []Request) []Request {
	if !slices.ContainsFunc(requests, Request.isExchange) {
		return requests
	}
	if len(requests) == 1 {
		return requests[0].exchange.messages
	}
	var all []Request
	for _, r := range requests {
		if r.exchange != nil {
			all = append(all, r.exchange.messages...)
		} else {
			all = append(all, r)
		}
	}
	return all
}
