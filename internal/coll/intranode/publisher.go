package intranode

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// leaderGrace is how long the rank that launched the previous call waits to be the last again, on a GPU that runs one
// process at a time. It is well under the time of a switch to another process.
const leaderGrace = 50 * time.Microsecond

// exitTime is how long after a process has lost its device memory it may still seem to be alive.
const exitTime = 500 * time.Millisecond

// publisher lets the members of a board agree on the route of an enqueued call, without waiting for each other. In its
// methods, members are numbered by their place on the board.
//
// The first to enqueue a call decides its route. It offers its operands to the others if they are on its device, and every
// member is known to have a device that can map all the others'. Each member that enqueues the call later then offers its
// own, and the last leads: it queues the device work of all on its stream. On the other route, each member's operands pass
// through the host.
type publisher struct {
	cfg      *Config
	members  []int // their numbers in the communicator
	rank     int
	describe func(*shmem.Slot, *call.Call, *offload.Device) // writes the body of an offer
	rings    offerRings
	slots    []*shmem.Slot // of the entries of the latest call
	led      bool          // the previous call
	grace    time.Duration // leaderGrace, except in tests
}

// newPublisher returns a publisher whose offers have bodies of up to bodySize bytes.
func newPublisher(r *rounds, bodySize int, describe func(*shmem.Slot, *call.Call, *offload.Device)) publisher {
	return publisher{
		cfg: &r.cfg, members: r.members, rank: r.rank, describe: describe,
		rings: newOfferRings(&r.cfg, r.rank, bodySize), slots: make([]*shmem.Slot, r.size), grace: leaderGrace,
	}
}

// Close frees the shared memory of the offers. The rank has left the board.
func (q *publisher) Close() error { return q.rings.close() }

// publish tells the neighbours that this rank enqueues a call, whose Seq is set, and reports whether it has filled in an offer.
// It chooses to offer if it is the first and wants to. The calls up to ended are over. If the rank is the last to make an
// offer, it calls lead while q.slots has all of them.
func (q *publisher) publish(o *offload.Operation, c *call.Call, wants bool, ended uint64, offer *Offer, lead func() error) (offered bool, err error) {
	defer q.rings.trim()
	mine, err := q.rings.take(c.Seq, ended)
	if err != nil {
		return false, err
	}
	*signatureOf(&mine.slot) = c.Signature
	q.slots[q.rank] = &mine.slot
	prepared := wants && q.prepare(o, c, mine, offer) == nil
	if prepared && q.led && ended+1 == c.Seq && o.Device().Info().TimeSliced {
		q.awaitOthers(c.Seq)
	}
	q.led = false
	route, last, err := q.decide(c, mine, prepared)
	if route == offeredMode && !prepared && err == nil {
		if err = q.prepare(o, c, mine, offer); err == nil {
			route, last, err = q.decide(c, mine, true)
		}
	}
	if route == offeredMode && last && err == nil {
		q.led = true
		if err = q.prepareToLead(o, c, offer); err == nil {
			err = q.explain(lead())
		}
	}
	if route != offeredMode || err != nil {
		offer.stand.free(o)
		return false, err
	}
	return true, nil
}

// wantsToOffer reports whether this rank, if it is the first, chooses to offer its operands.
func (q *publisher) wantsToOffer(d *offload.Device, c *call.Call, policy *offload.Policy) bool {
	cfg := q.cfg
	cfg.Probes.NoteUse(c, d)
	if cfg.Probes == nil || c.Count == 0 && c.Counts == nil || !d.Has(driver.Guards) || !c.CanRunOn(d, policy) {
		return false
	}
	// Of any two other members, one must be on this rank's GPU or have found out the same.
	reachesAll, unknown := true, 0
	for local, member := range q.members {
		if local == q.rank {
			continue
		}
		mapped, sameGPU := cfg.Probes.reaches(d, cfg.Group.Members[member])
		reachesAll = reachesAll && mapped
		if !sameGPU && !cfg.Board.Bulletin(local).ReachesAll.Load() {
			unknown++
		}
	}
	if mine := &cfg.Board.Bulletin(q.rank).ReachesAll; mine.Load() != reachesAll {
		mine.Store(reachesAll)
	}
	return reachesAll && unknown <= 1
}

// prepare exports the operands, or stand-ins for them, and describes them in the entry.
func (q *publisher) prepare(o *offload.Operation, c *call.Call, mine *entry, offer *Offer) error {
	d := o.Device()
	offer.Call, offer.Kernels, offer.staging = *c, nil, nil
	err := offer.stand.export(q.cfg, d, &offer.Call, o.Alloc)
	if err != nil {
		offer.stand.free(o)
		return fmt.Errorf("another rank has chosen to run it on the GPUs, and this one cannot: %w", err)
	}
	q.describe(&mine.slot, &offer.Call, d)
	return nil
}

// decide returns the route, and whether all other ranks have published theirs. It publishes this rank's entry, unless
// that needs an offer and has none.
func (q *publisher) decide(c *call.Call, mine *entry, prepared bool) (route mode, last bool, err error) {
	if err := q.lock(); err != nil {
		return 0, false, err
	}
	defer q.cfg.Board.Unlock()
	route, found, err := q.findOthers(c.Seq)
	switch {
	case err != nil || route == offeredMode && !prepared:
		return route, false, err
	case found == 0 && prepared:
		route = offeredMode
	case found == 0:
		route = stagedMode
	}
	mine.slot.Header[modeAt] = byte(route)
	q.rings.publish(mine, c.Seq)
	return route, found == len(q.slots)-1, nil
}

// findOthers fills in q.slots, and returns how many it has found and their route. The caller holds the lock.
func (q *publisher) findOthers(seq uint64) (route mode, found int, err error) {
	for member := range q.slots {
		if member == q.rank {
			continue
		}
		e, err := q.rings.find(member, seq)
		if err != nil {
			return 0, 0, err
		}
		if e != nil {
			route, q.slots[member] = mode(e.slot.Header[modeAt]), &e.slot
			found++
		}
	}
	return route, found, nil
}

// awaitOthers waits, for at most leaderGrace, until all other ranks have published a call.
func (q *publisher) awaitOthers(seq uint64) {
	for end := backoff.Now() + q.grace; !backoff.Crowded() && q.lock() == nil; {
		_, found, err := q.findOthers(seq)
		q.cfg.Board.Unlock()
		now := backoff.Now()
		if found == len(q.slots)-1 || err != nil || now > end {
			return
		}
		for next := now + time.Microsecond; now < next; { // the others need the lock
			now = backoff.Now()
		}
	}
}

// lock takes the board's lock, which is held only for a few memory accesses.
func (q *publisher) lock() error {
	for w := (backoff.Waiter{}); ; {
		holder, locked := q.cfg.Board.TryLock()
		if locked {
			return nil
		}
		if !w.Pause() {
			continue
		}
		if !q.cfg.Comm.Alive(q.members[holder]) {
			return q.cfg.Comm.Lost(q.members[holder])
		}
		if err := q.cfg.Comm.Err(); err != nil {
			return err
		}
		w.Sleep()
	}
}

// prepareToLead compares the members' calls, and loads the operator.
func (q *publisher) prepareToLead(o *offload.Operation, c *call.Call, offer *Offer) error {
	if other := slices.IndexFunc(q.slots, func(s *shmem.Slot) bool { return *signatureOf(s) != c.Signature }); other >= 0 {
		return c.Mismatch(q.cfg.Group.Rank, q.members[other], signatureOf(q.slots[other]))
	}
	packs := q.cfg.packs(c, c.Src) || q.cfg.packs(c, c.Dst)
	if d := o.Device(); d.Holds(c.Src) && d.Holds(c.Dst) && !packs { // only this rank's device accesses its operands
		offer.stand.free(o)
		offer.Call = *c
	}
	return o.Load(c.Kernel)
}

// explain returns the cause to report for the outcome of leading. Unlike a blocking call, an enqueued one has no later round
// that would find the owner of memory dead, if that is why it cannot be mapped.
func (q *publisher) explain(err error) error {
	failure, ok := errors.AsType[*mapError](err)
	if !ok {
		return err
	}
	for end := backoff.Now() + exitTime; backoff.Now() < end; backoff.Rest(time.Millisecond) {
		if cause := q.cfg.Comm.Err(); cause != nil { // a broken board is what revokes a lease
			return cause
		}
		if !q.cfg.Comm.Alive(failure.member) {
			return q.cfg.Comm.Lost(failure.member)
		}
	}
	return err
}
