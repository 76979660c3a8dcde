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
	errUnheard  = errors.New("finishes without having heard from every host")
	errCut      = errors.New("divides its operands into other blocks than host 0 does")
)

// hostState is the state of one host that runs its schedule. Sends are synchronous: a transfer
// completes only when both hosts have reached the round that has it.
type hostState struct {
	*memory
	round, waiting int
	sends, recvs   [][][]schedule.Ref // the round's unmatched transfers, by peer
	// heard is the set of hosts that this host depends on. A host joins its own set once it
	// has checked all the lengths that only it knows. What arrives during a round is kept in
	// hearing, and is only passed on from the next round.
	heard, hearing big.Int
	checkedAfter   int // rounds
}

type checker struct {
	hosts   []*hostState
	ready   []*hostState // whose transfers have all ended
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

// check runs the schedules of all hosts on symbols, and returns the first fault.
func check(w *world) error {
	c := new(checker)
	for host := range len(w.Hosts) {
		c.hosts = append(c.hosts, newHostState(w, host))
	}
	for _, r := range c.hosts {
		if r.steps.Blocks != c.hosts[0].steps.Blocks {
			return r.wrap(errCut)
		}
		if err := c.begin(r); err != nil {
			return err
		}
	}
	for len(c.ready) > 0 {
		r := c.ready[0]
		c.ready = c.ready[1:]
		for _, f := range r.steps.Rounds[r.round].Folds {
			if err := r.fold(f); err != nil {
				return r.wrap(err)
			}
		}
		r.round++
		if err := c.begin(r); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(c.hosts, func(r *hostState) bool { return r.round < len(r.steps.Rounds) }); i >= 0 {
		return c.hosts[i].wrap(errDeadlock)
	}
	for _, r := range c.hosts {
		if err := r.verify(); err != nil {
			return r.wrap(err)
		}
		if int(r.heard.Add(&r.heard, big.NewInt(1)).TrailingZeroBits()) != len(w.Hosts) {
			return r.wrap(errUnheard)
		}
	}
	return nil
}

func newHostState(w *world, host int) *hostState {
	r := &hostState{memory: newMemory(w, host), sends: make([][][]schedule.Ref, len(w.Hosts)), recvs: make([][][]schedule.Ref, len(w.Hosts))}
	for i, round := range r.steps.Rounds {
		if w.Lengths == coll.Private && slices.ContainsFunc(round.Recvs, func(t schedule.Transfer) bool { return len(t.Refs) > 0 }) {
			r.checkedAfter = i + 1
		}
	}
	return r
}

func (r *hostState) wrap(err error) error {
	return fmt.Errorf("host %d, in round %d, %w", r.steps.Host, r.round, err)
}

// begin posts a host's next round.
func (c *checker) begin(r *hostState) error {
	r.heard.Or(&r.heard, &r.hearing)
	if r.round >= r.checkedAfter {
		r.heard.SetBit(&r.heard, r.steps.Host, 1)
	}
	if r.round == len(r.steps.Rounds) {
		return nil
	}
	round := r.steps.Rounds[r.round]
	if err := c.races(r, round); err != nil {
		return r.wrap(err)
	}
	r.waiting = len(round.Sends) + len(round.Recvs) + 1
	for i, t := range slices.Concat(round.Sends, round.Recvs) {
		if t.Peer < 0 || t.Peer >= len(r.Hosts) || t.Peer == r.steps.Host {
			return r.wrap(errPeer)
		}
		from, to := r, c.hosts[t.Peer]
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

func (c *checker) races(r *hostState, round schedule.Round) error {
	c.written.clear()
	for _, t := range round.Recvs {
		for _, ref := range t.Refs {
			if c.written.has(ref) {
				return errRace
			}
			c.written.add(ref)
			for _, shared := range r.aliases(ref) {
				c.written.add(shared)
			}
		}
	}
	for _, t := range round.Sends {
		if slices.ContainsFunc(t.Refs, c.written.has) {
			return errRace
		}
	}
	return nil
}

// match carries out the next transfer from one host to another, if both have posted it.
func (c *checker) match(from, to *hostState) error {
	sends, recvs := from.sends[to.steps.Host], to.recvs[from.steps.Host]
	if len(sends) == 0 || len(recvs) == 0 {
		return nil
	}
	from.sends[to.steps.Host], to.recvs[from.steps.Host] = sends[1:], recvs[1:]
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

func (c *checker) complete(r *hostState) {
	r.waiting--
	if r.waiting == 0 {
		c.ready = append(c.ready, r)
	}
}
