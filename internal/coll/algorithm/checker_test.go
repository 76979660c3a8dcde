package algorithm

import (
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

var (
	errDeadlock = errors.New("waits for ever")
	errPeer     = errors.New("names a peer that is none")
	errMessage  = errors.New("sends another number of blocks than its peer receives")
	errRace     = errors.New("receives into a block that another transfer of the round uses")
	errUnheard  = errors.New("finishes without having heard from every rank")
	errCut      = errors.New("cuts its operands unlike rank 0")
)

// runner is a rank on its way through its schedule. Sends have no buffers: a transfer ends
// only once both ranks are in its round.
type runner struct {
	*memory
	round, waiting int
	sends, recvs   [][][]schedule.Ref // of the round and not yet met, by peer
	// A rank counts as heard from once it has checked all the lengths that it alone knows.
	// What a rank hears in a round, it passes on from the next.
	heard, hearing big.Int
	checkedAfter   int // rounds
}

type checker struct {
	runners []*runner
	ready   []*runner // whose transfers have all ended
	written map[schedule.Ref]bool
}

// check runs the schedules of all ranks on symbols, and returns the first fault.
func check(w *world) error {
	c := &checker{written: map[schedule.Ref]bool{}}
	for rank := range w.Size() {
		c.runners = append(c.runners, newRunner(w, rank))
	}
	for _, r := range c.runners {
		if r.Blocks != c.runners[0].Blocks {
			return r.blame(errCut)
		}
		if err := c.begin(r); err != nil {
			return err
		}
	}
	for len(c.ready) > 0 {
		r := c.ready[0]
		c.ready = c.ready[1:]
		for _, f := range r.Rounds[r.round].Folds {
			if err := r.fold(f); err != nil {
				return r.blame(err)
			}
		}
		r.round++
		if err := c.begin(r); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(c.runners, func(r *runner) bool { return r.round < len(r.Rounds) }); i >= 0 {
		return c.runners[i].blame(errDeadlock)
	}
	for _, r := range c.runners {
		if err := r.verify(); err != nil {
			return r.blame(err)
		}
		if int(r.heard.Add(&r.heard, big.NewInt(1)).TrailingZeroBits()) != w.Size() {
			return r.blame(errUnheard)
		}
	}
	return nil
}

func newRunner(w *world, rank int) *runner {
	r := &runner{memory: newMemory(w, rank), sends: make([][][]schedule.Ref, w.Size()), recvs: make([][][]schedule.Ref, w.Size())}
	for i, round := range r.Rounds {
		if w.Lengths == coll.Private && slices.ContainsFunc(round.Recvs, func(t schedule.Transfer) bool { return len(t.Refs) > 0 }) {
			r.checkedAfter = i + 1
		}
	}
	return r
}

func (r *runner) blame(err error) error {
	return fmt.Errorf("rank %d, in round %d, %w", r.rank, r.round, err)
}

// begin posts a rank's next round.
func (c *checker) begin(r *runner) error {
	r.heard.Or(&r.heard, &r.hearing)
	if r.round >= r.checkedAfter {
		r.heard.SetBit(&r.heard, r.rank, 1)
	}
	if r.round == len(r.Rounds) {
		return nil
	}
	round := r.Rounds[r.round]
	if err := c.races(r, round); err != nil {
		return r.blame(err)
	}
	r.waiting = len(round.Sends) + len(round.Recvs) + 1
	for i, t := range slices.Concat(round.Sends, round.Recvs) {
		if t.Peer < 0 || t.Peer >= r.Size() || t.Peer == r.rank {
			return r.blame(errPeer)
		}
		from, to := r, c.runners[t.Peer]
		if i < len(round.Sends) {
			r.sends[t.Peer] = append(r.sends[t.Peer], t.Refs)
		} else {
			from, to = to, from
			r.recvs[t.Peer] = append(r.recvs[t.Peer], t.Refs)
		}
		if err := c.meet(from, to); err != nil {
			return err
		}
	}
	c.settle(r)
	return nil
}

func (c *checker) races(r *runner, round schedule.Round) error {
	clear(c.written)
	for _, t := range round.Recvs {
		for _, ref := range t.Refs {
			if c.written[r.place(ref)] {
				return errRace
			}
			c.written[r.place(ref)] = true
		}
	}
	for _, t := range round.Sends {
		if slices.ContainsFunc(t.Refs, func(ref schedule.Ref) bool { return c.written[r.place(ref)] }) {
			return errRace
		}
	}
	return nil
}

// meet carries out the next transfer from one rank to another, if both have posted it.
func (c *checker) meet(from, to *runner) error {
	sends, recvs := from.sends[to.rank], to.recvs[from.rank]
	if len(sends) == 0 || len(recvs) == 0 {
		return nil
	}
	from.sends[to.rank], to.recvs[from.rank] = sends[1:], recvs[1:]
	if len(sends[0]) != len(recvs[0]) {
		return from.blame(errMessage)
	}
	for i, src := range sends[0] {
		v, err := from.read(src)
		if err != nil {
			return from.blame(err)
		}
		if err := to.write(recvs[0][i], v, from.length(src)); err != nil {
			return to.blame(err)
		}
	}
	to.hearing.Or(&to.hearing, &from.heard)
	c.settle(from)
	c.settle(to)
	return nil
}

func (c *checker) settle(r *runner) {
	r.waiting--
	if r.waiting == 0 {
		c.ready = append(c.ready, r)
	}
}
