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
	errPeer     = errors.New("names an invalid peer")
	errMessage  = errors.New("sends more or fewer blocks than its peer receives")
	errRace     = errors.New("receives into a block that another transfer of the round uses")
	errUnheard  = errors.New("finishes without having heard from every rank")
	errCut      = errors.New("divides its operands into other blocks than rank 0 does")
)

// rankState is the state of one rank that runs its schedule. Sends are synchronous: a transfer
// completes only when both ranks have reached the round that has it.
type rankState struct {
	*memory
	round, waiting int
	sends, recvs   [][][]schedule.Ref // the round's unmatched transfers, by peer
	// heard is the set of ranks that this rank depends on. A rank joins its own set once it
	// has checked all the lengths that only it knows. What arrives during a round is kept in
	// hearing, and is only passed on from the next round.
	heard, hearing big.Int
	checkedAfter   int // rounds
}

type checker struct {
	ranks   []*rankState
	ready   []*rankState // whose transfers have all ended
	written blockSet
}

// blockSet is a set of blocks, as a bitmap for each area.
type blockSet [schedule.Areas][]bool

func (s *blockSet) has(r schedule.Ref) bool { return r.Index < len(s[r.Area]) && s[r.Area][r.Index] }

func (s *blockSet) add(r schedule.Ref) {
	for len(s[r.Area]) <= r.Index {
		s[r.Area] = append(s[r.Area], false)
	}
	s[r.Area][r.Index] = true
}

func (s *blockSet) clear() {
	for area := range s {
		s[area] = s[area][:0]
	}
}

// check runs the schedules of all ranks on symbols, and returns the first fault.
func check(w *world) error {
	c := new(checker)
	for rank := range w.Size() {
		c.ranks = append(c.ranks, newRankState(w, rank))
	}
	for _, r := range c.ranks {
		if r.Blocks != c.ranks[0].Blocks {
			return r.wrap(errCut)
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
				return r.wrap(err)
			}
		}
		r.round++
		if err := c.begin(r); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(c.ranks, func(r *rankState) bool { return r.round < len(r.Rounds) }); i >= 0 {
		return c.ranks[i].wrap(errDeadlock)
	}
	for _, r := range c.ranks {
		if err := r.verify(); err != nil {
			return r.wrap(err)
		}
		if int(r.heard.Add(&r.heard, big.NewInt(1)).TrailingZeroBits()) != w.Size() {
			return r.wrap(errUnheard)
		}
	}
	return nil
}

func newRankState(w *world, rank int) *rankState {
	r := &rankState{memory: newMemory(w, rank), sends: make([][][]schedule.Ref, w.Size()), recvs: make([][][]schedule.Ref, w.Size())}
	for i, round := range r.Rounds {
		if w.Lengths == coll.Private && slices.ContainsFunc(round.Recvs, func(t schedule.Transfer) bool { return len(t.Refs) > 0 }) {
			r.checkedAfter = i + 1
		}
	}
	return r
}

func (r *rankState) wrap(err error) error {
	return fmt.Errorf("rank %d, in round %d, %w", r.rank, r.round, err)
}

// begin posts a rank's next round.
func (c *checker) begin(r *rankState) error {
	r.heard.Or(&r.heard, &r.hearing)
	if r.round >= r.checkedAfter {
		r.heard.SetBit(&r.heard, r.rank, 1)
	}
	if r.round == len(r.Rounds) {
		return nil
	}
	round := r.Rounds[r.round]
	if err := c.races(r, round); err != nil {
		return r.wrap(err)
	}
	r.waiting = len(round.Sends) + len(round.Recvs) + 1
	for i, t := range slices.Concat(round.Sends, round.Recvs) {
		if t.Peer < 0 || t.Peer >= r.Size() || t.Peer == r.rank {
			return r.wrap(errPeer)
		}
		from, to := r, c.ranks[t.Peer]
		if i < len(round.Sends) {
			r.sends[t.Peer] = append(r.sends[t.Peer], t.Refs)
		} else {
			from, to = to, from
			r.recvs[t.Peer] = append(r.recvs[t.Peer], t.Refs)
		}
		if err := c.match(from, to); err != nil {
			return err
		}
	}
	c.complete(r)
	return nil
}

func (c *checker) races(r *rankState, round schedule.Round) error {
	c.written.clear()
	for _, t := range round.Recvs {
		for _, ref := range t.Refs {
			if c.written.has(r.alias(ref)) {
				return errRace
			}
			c.written.add(r.alias(ref))
		}
	}
	for _, t := range round.Sends {
		if slices.ContainsFunc(t.Refs, func(ref schedule.Ref) bool { return c.written.has(r.alias(ref)) }) {
			return errRace
		}
	}
	return nil
}

// match carries out the next transfer from one rank to another, if both have posted it.
func (c *checker) match(from, to *rankState) error {
	sends, recvs := from.sends[to.rank], to.recvs[from.rank]
	if len(sends) == 0 || len(recvs) == 0 {
		return nil
	}
	from.sends[to.rank], to.recvs[from.rank] = sends[1:], recvs[1:]
	if len(sends[0]) != len(recvs[0]) {
		return from.wrap(errMessage)
	}
	for i, src := range sends[0] {
		v, err := from.read(src)
		if err != nil {
			return from.wrap(err)
		}
		if err := to.write(recvs[0][i], v, from.length(src)); err != nil {
			return to.wrap(err)
		}
	}
	to.hearing.Or(&to.hearing, &from.heard)
	c.complete(from)
	c.complete(to)
	return nil
}

func (c *checker) complete(r *rankState) {
	r.waiting--
	if r.waiting == 0 {
		c.ready = append(c.ready, r)
	}
}
