package intranode

import (
	"context"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// kernelSpins is how many times longer a rank spins for a slot that may be published only after a
// kernel. A short kernel takes ten microseconds, and yielding during those delays the result.
const kernelSpins = 64

// awaited is what a rank waits for: that some members' flags reach a number.
type awaited struct {
	flags  []*shmem.Flag // by member; nil for one that is not needed
	first  int           // the member that is waited for now; the flags of all earlier ones have reached the number
	number uint32
}

func (a awaited) lacks(member int) bool {
	return a.flags[member] != nil && !a.flags[member].Reached(a.number)
}

// spin polls the first flag so many times, and reports whether it has reached the number.
func (a awaited) spin(polls int) bool {
	for flag := a.flags[a.first]; polls > 0; polls-- {
		if flag.Reached(a.number) {
			return true
		}
	}
	return false
}

// await waits for the first flag of a.
func (r *rounds) await(ctx context.Context, c *call.Call, a awaited) error {
	spins := backoff.SpinCount()
	if r.side == offload.DeviceSide {
		spins *= kernelSpins
	}
	if a.spin(spins) {
		return nil
	}
	waiter := backoff.Waiter{Counter: r.cfg.Waited}
	defer waiter.Reset()
	maySpin := r.knowsCore && a.flags[r.rank] != nil // the wait is for a round
	for flag := a.flags[a.first]; !flag.Reached(a.number); {
		if maySpin && r.onlyOtherCoresAreMissing(a) {
			maySpin = false
			r.spun++
			if a.spin(crowdedSpins) {
				return nil
			}
		}
		switch waiter.Next() {
		case backoff.Nap:
			r.board.Sleep(flag, a.number, backoff.NapLimit())
		case backoff.Sleep:
			if err := r.watch(ctx, c, a, &waiter); err != nil {
				return err
			}
			r.board.Sleep(flag, a.number, backoff.For(backoff.MaxSleep))
		}
	}
	return nil
}

// watch returns an error if one of the flags will never reach the number.
func (r *rounds) watch(ctx context.Context, c *call.Call, a awaited, waiter *backoff.Waiter) error {
	r.missing = r.missing[:0]
	for member := a.first; member < r.size; member++ {
		if !a.lacks(member) {
			continue
		}
		// The member may have raised its flag, finished and left since the check above.
		if !r.cfg.Comm.Alive(r.members[member]) && a.lacks(member) {
			return r.cfg.Comm.Lost(r.members[member])
		}
		r.missing = append(r.missing, r.members[member])
	}
	if len(r.missing) == 0 {
		return nil
	}
	return r.cfg.Comm.Watch(ctx, *c, waiter.Waited(), r.missing)
}

// AwaitAccesses waits, on a broken board, until no neighbour accesses this rank's buffers.
func (r *rounds) AwaitAccesses() {
	var waiter backoff.Waiter
	for member := 0; r.exposed && member < r.size; member++ {
		for member != r.rank && !r.board.Revoke(member) && r.cfg.Comm.Alive(r.members[member]) {
			if waiter.Pause() {
				waiter.Sleep()
			}
		}
	}
}
