package communicator

import (
	"cmp"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/offload"
)

// maxSpareRuns bounds what a burst of calls leaves behind.
const maxSpareRuns = 1024

// enqueuedRun is one run of a plan on a stream, as a host function. Its call's Seq is 0 until it has taken one.
type enqueuedRun struct {
	comm   *Comm
	call   call.Call
	offer  intranode.Offer
	group  *call.Group // on which it has a reference, or nil
	closes bool        // a runClosing follows it
	inTurn bool        // its turn lasts until then
}

func (q *enqueuer) newRun(p *Plan) *enqueuedRun {
	q.spareMu.Lock()
	defer q.spareMu.Unlock()
	if len(q.spare) == 0 {
		q.spare = append(q.spare, new(enqueuedRun))
	}
	run := q.spare[len(q.spare)-1]
	q.spare = q.spare[:len(q.spare)-1]
	run.comm, run.call = p.comm, p.call
	if p.call.Group.Acquire() { // or else a graph has outlived the plan's communicator, and the run fails
		run.group = p.call.Group
	}
	return run
}

func (run *enqueuedRun) free() {
	q := &run.comm.enqueuer
	run.group.Release()
	*run = enqueuedRun{offer: intranode.Offer{Loans: run.offer.Loans[:0]}}
	q.spareMu.Lock()
	defer q.spareMu.Unlock()
	if len(q.spare) < maxSpareRuns {
		q.spare = append(q.spare, run)
	}
}

// queueInTurn calls queue, which queues the run and the copies of its operands. Collectives are carried out one after
// another, also on different streams. So with opens the stream is first held until the earlier ones have ended, and
// with closes the run keeps its turn until its result has been copied.
func (run *enqueuedRun) queueInTurn(o *offload.Operation, opens, closes bool, queue func() error) (err error) {
	run.closes, run.call.KeepsTurn = closes, closes
	if opens {
		err = o.Call((*runOpening)(run), nil)
	}
	err = cmp.Or(err, queue())
	if closes {
		err = cmp.Or(err, o.Call((*runClosing)(run), nil))
	}
	return err
}

func (run *enqueuedRun) seq() uint64 {
	if run.call.Seq == 0 {
		run.call.Seq = run.comm.nextSeq(&run.call)
	}
	return run.call.Seq
}

// Call carries out the run.
func (run *enqueuedRun) Call(r *offload.Relay, streamFailure error) error {
	c, args := run.comm, &run.call
	if streamFailure != nil {
		_ = c.failAfterStream(args.Name(), streamFailure) // the run returns it
	}
	args.Relay, args.HostOnly = r, true
	err := c.runRecovering(run.seq(), args)
	run.offer.ReturnLoans()
	run.inTurn = err == nil
	if !run.closes {
		run.free()
	}
	return err
}

type runOpening enqueuedRun

func (r *runOpening) Call(_ *offload.Relay, streamFailure error) error {
	if streamFailure == nil {
		r.comm.awaitPrevious((*enqueuedRun)(r).seq(), r.call.Kind)
	}
	return nil
}

type runClosing enqueuedRun

func (r *runClosing) Call(*offload.Relay, error) error {
	if r.inTurn {
		r.comm.endTurn()
	}
	(*enqueuedRun)(r).free()
	return nil
}
