package intranode

import (
	"context"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// A slot's header holds the signature and the mode in the first round of a call, and an outcome in
// a round that follows a launch.
const (
	modeAt    = call.SignatureSize
	outcomeAt = modeAt + 1
)

func signatureOf(s *shmem.Slot) *call.Signature { return (*call.Signature)(s.Header[:]) }

// round publishes this rank's next slot, and waits for the slots of all others. The first round of
// a call also compares the signatures and the modes.
//
// It reports whether the call can go on. That is false with an error, and also if the modes differ,
// in which case r.mode is the one to start again in.
func (r *Runner) round(ctx context.Context, c *call.Call) (agreed bool, err error) {
	b, first := r.board, r.firstRound
	if first {
		mine := b.NextSlot()
		*signatureOf(mine), mine.Header[modeAt] = c.Signature, byte(r.mode)
		r.firstRound = false
	}
	b.Publish()
	agreed = true
	for member, s := range b.Slots() {
		if member == r.rank {
			continue
		}
		if !b.Arrived(s) {
			if err := r.await(ctx, c, member, s); err != nil {
				return false, err
			}
		}
		if !first {
			continue
		}
		if *signatureOf(s) != c.Signature {
			return false, c.Mismatch(r.rank, member, signatureOf(s))
		}
		if theirs := mode(s.Header[modeAt]); theirs != r.mode {
			r.mode, agreed = max(r.mode, theirs), false
		}
	}
	return agreed, nil
}

// laterRound runs a round that is not the first of its call, so that the modes cannot differ.
func (r *Runner) laterRound(ctx context.Context, c *call.Call) error {
	_, err := r.round(ctx, c)
	return err
}

// chunkRound runs the round for the bytes of a long call that start at an offset. It checks for
// cancellation once in every checkEvery bytes, since a rank that never waits would not notice it.
func (r *Runner) chunkRound(ctx context.Context, c *call.Call, offset, bytes int) (agreed bool, err error) {
	if offset/checkEvery != (offset+bytes)/checkEvery {
		if err := r.cfg.Comm.Check(ctx); err != nil {
			return false, err
		}
	}
	return r.round(ctx, c)
}

// kernelSpins is how many times longer a rank spins for a slot that may be published only after a
// kernel. A short kernel takes ten microseconds, and yielding during those delays the result.
const kernelSpins = 64

// await waits for the slot of a member. Those of all earlier members have arrived.
func (r *Runner) await(ctx context.Context, c *call.Call, member int, s *shmem.Slot) error {
	b, spins := r.board, backoff.SpinCount()
	if r.side == offload.DeviceSide {
		spins *= kernelSpins
	}
	for ; spins > 0; spins-- {
		if b.Arrived(s) {
			return nil
		}
	}
	waiter := backoff.Waiter{Counter: r.cfg.Waited}
	defer waiter.Reset()
	for !b.Arrived(s) {
		switch waiter.Next() {
		case backoff.Nap:
			b.Sleep(s, backoff.NapLimit())
		case backoff.Sleep:
			if err := r.watch(ctx, c, member, &waiter); err != nil {
				return err
			}
			b.Sleep(s, backoff.For(backoff.MaxSleep))
		}
	}
	return nil
}

// watch returns an error if one of the members from first on will never publish its slot.
func (r *Runner) watch(ctx context.Context, c *call.Call, first int, waiter *backoff.Waiter) error {
	b := r.board
	r.missing = r.missing[:0]
	for member := first; member < r.size; member++ {
		s := b.Slots()[member]
		if b.Arrived(s) {
			continue
		}
		// The member may have published, finished and left since the check above.
		if !r.cfg.Comm.Alive(member) && !b.Arrived(s) {
			return r.cfg.Comm.Lost(member)
		}
		r.missing = append(r.missing, member)
	}
	if len(r.missing) == 0 {
		return nil
	}
	return r.cfg.Comm.Watch(ctx, *c, waiter.Waited(), r.missing)
}

// AwaitAccesses waits, on a broken board, until no neighbour accesses this rank's buffers.
func (r *Runner) AwaitAccesses() {
	var waiter backoff.Waiter
	for member := 0; r.exposed && member < r.size; member++ {
		for member != r.rank && !r.board.Revoke(member) && r.cfg.Comm.Alive(member) {
			if waiter.Pause() {
				waiter.Sleep()
			}
		}
	}
}
