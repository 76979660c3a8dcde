package intranode

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// leaderGrace is how long the rank that launched the previous call waits to be the last again, on a GPU that runs one
// process at a time. It is well under the time of a switch to another process.
const leaderGrace = 50 * time.Microsecond

// Enqueuer does the part of an enqueued collective that needs the driver, on the caller's thread.
//
// The first rank to enqueue a call decides its route. It offers its operands to the others if they are on its device,
// and every rank is known to have a device that can map all the others'. Each rank that enqueues the call later then
// offers its own, and the last queues the kernels for all on its stream. If a rank makes the call in another form,
// that one launches them. On the other route, each rank's operands pass through the host.
//
// One goroutine at a time may use it, also while the Runner runs.
type Enqueuer struct {
	runner *Runner // only what never changes
	cfg    *Config
	rings  offerRings
	slots  []*shmem.Slot
	led    bool          // the previous call
	grace  time.Duration // leaderGrace, except in tests

	recorder
	kernels offload.Recording
}

// NewEnqueuer returns the enqueuer that goes with a runner.
func (r *Runner) NewEnqueuer() *Enqueuer {
	return &Enqueuer{runner: r, cfg: &r.cfg, rings: newOfferRings(&r.cfg), slots: make([]*shmem.Slot, r.size), grace: leaderGrace}
}

// Close frees the enqueuer's shared memory. The rank has left the board.
func (q *Enqueuer) Close() error { return q.rings.close() }

// Offer is a rank's operands of an enqueued call, where its neighbours can map them.
type Offer struct {
	// Call has the operands that kernels use. They are from the pool where the caller's cannot be exported.
	Call call.Call
	// Kernels is not nil if the rank launches them for all. It is valid until the Enqueuer's next use.
	Kernels *offload.Recording
	// Loans are what those kernels access. The caller returns them when the call has ended.
	Loans []offload.Loan

	stand standIns
}

// Publish tells the neighbours that this rank enqueues a call, whose Seq is set, and reports whether it has filled in
// an offer. The calls up to ended are over. After an error the caller must break the communicator.
func (q *Enqueuer) Publish(o *offload.Operation, c *call.Call, policy *offload.Policy, ended uint64, offer *Offer) (offered bool, err error) {
	if c.Type == nil || !q.runner.fits(c) || !q.runner.startsFit(c) {
		return false, nil // on all ranks
	}
	defer q.rings.trim()
	mine, err := q.rings.take(c.Seq, ended)
	if err != nil {
		return false, err
	}
	*signatureOf(&mine.slot) = c.Signature
	q.slots[q.cfg.Group.Rank] = &mine.slot
	d := o.Device()
	prepared := q.wantsToOffer(d, c, policy) && q.prepare(o, c, mine, offer) == nil
	if prepared && q.led && ended+1 == c.Seq && d.Info().TimeSliced {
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
		err = q.lead(o, c, offer)
	}
	if route != offeredMode || err != nil {
		offer.stand.free(o)
		return false, err
	}
	offer.Call.Offer = q.rings.body(mine)
	return true, nil
}

// wantsToOffer reports whether this rank, if it is the first, chooses to offer its operands.
func (q *Enqueuer) wantsToOffer(d *offload.Device, c *call.Call, policy *offload.Policy) bool {
	cfg := q.cfg
	if cfg.Probes == nil || c.Count == 0 && c.Counts == nil || !c.CanRunOn(d, policy) {
		return false
	}
	// Of any two other members, one must be on this rank's GPU or have found out the same.
	reachesAll, unknown := true, 0
	for member, rank := range cfg.Group.Members {
		if member == cfg.Group.Rank {
			continue
		}
		mapped, sameGPU := cfg.Probes.reaches(d, rank)
		reachesAll = reachesAll && mapped
		if !sameGPU && !cfg.Board.Bulletin(member).ReachesAll.Load() {
			unknown++
		}
	}
	if mine := &cfg.Board.Bulletin(cfg.Group.Rank).ReachesAll; mine.Load() != reachesAll {
		mine.Store(reachesAll)
	}
	return reachesAll && unknown <= 1
}

// prepare exports the operands, or stand-ins for them, and writes the proposal to the entry.
func (q *Enqueuer) prepare(o *offload.Operation, c *call.Call, mine *entry, offer *Offer) error {
	d := o.Device()
	offer.Call, offer.Kernels = *c, nil
	err := offer.stand.export(q.cfg, d, &offer.Call, o.Alloc)
	if err != nil {
		offer.stand.free(o)
		return fmt.Errorf("another rank has chosen to run it on the GPUs, and this one cannot: %w", err)
	}
	propose(&mine.slot, q.cfg, &offer.Call, d, costmodel.Costs{Host: math.Inf(1)})
	p := proposalIn(&mine.slot)
	p.enqueued, p.gpu = true, d.Info().UUID
	return nil
}

// decide returns the route, and whether all other ranks have published theirs. It publishes this rank's entry, unless
// that needs an offer and has none.
func (q *Enqueuer) decide(c *call.Call, mine *entry, prepared bool) (route mode, last bool, err error) {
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
func (q *Enqueuer) findOthers(seq uint64) (route mode, found int, err error) {
	for member := range q.slots {
		if member == q.cfg.Group.Rank {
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
func (q *Enqueuer) awaitOthers(seq uint64) {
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
func (q *Enqueuer) lock() error {
	for w := (backoff.Waiter{}); ; {
		holder, locked := q.cfg.Board.TryLock()
		if locked {
			return nil
		}
		if !w.Pause() {
			continue
		}
		if !q.cfg.Comm.Alive(holder) {
			return q.cfg.Comm.Lost(holder)
		}
		if err := q.cfg.Comm.Err(); err != nil {
			return err
		}
		w.Sleep()
	}
}

// lead records the kernels for all ranks.
func (q *Enqueuer) lead(o *offload.Operation, c *call.Call, offer *Offer) error {
	rank, d := q.cfg.Group.Rank, o.Device()
	for member, s := range q.slots {
		if *signatureOf(s) != c.Signature {
			return c.Mismatch(rank, member, signatureOf(s))
		}
	}
	if d.Holds(c.Src) && d.Holds(c.Dst) { // only this rank's kernels access its operands
		offer.stand.free(o)
		offer.Call = *c
		proposalIn(q.slots[rank]).inPlace = c.InPlace
	}
	if err := o.Load(c.Kernel); err != nil {
		return err
	}
	leaders := [...]int{rank}
	err := q.record(q.cfg, d, &offer.Call, q.slots, leaders[:], &q.kernels, func(_ int, loan offload.Loan) {
		offer.Loans = append(offer.Loans, loan)
	})
	if errors.Is(err, offload.ErrRevoked) {
		return cmp.Or(q.cfg.Comm.Err(), err)
	}
	if err == nil {
		err = o.ReserveLaunch()
	}
	offer.Kernels, proposalIn(q.slots[rank]).launched = &q.kernels, true
	return err
}

// Stages reports whether the stream copies the source to a stand-in, and the destination from one.
func (offer *Offer) Stages() (src, dst bool) {
	return offer.stand.src.Size() > 0, offer.stand.dst.Size() > 0
}

// Queue queues the device's part of an offered call, with the host function that runs it. f is called even after a
// failure, and the offer is not used after that.
func (offer *Offer) Queue(o *offload.Operation, c *call.Call, f offload.HostFunc) (err error) {
	stand, kernels := offer.stand, offer.Kernels
	offer.stand = standIns{}
	defer stand.free(o)
	if stand.src.Size() > 0 {
		err = o.Copy(stand.src, c.Src)
	}
	if kernels != nil {
		err = cmp.Or(err, o.CallAndLaunch(f, kernels))
	} else {
		err = cmp.Or(err, o.Call(f, nil))
	}
	if stand.dst.Size() > 0 && err == nil {
		err = o.Copy(c.Dst, stand.dst)
	}
	return err
}
