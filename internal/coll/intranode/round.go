package intranode

import (
	"context"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// The head of a post holds the signature and the mode in a call's opening round, and an
// outcome after a launch.
const (
	modeAt    = call.SignatureSize
	outcomeAt = modeAt + 1
)

func signatureOf(s *shmem.Slot) *call.Signature { return (*call.Signature)(s.Head[:]) }

// meet posts the next slot and waits for the posts of all others. In an opening round it
// compares calls, and returns errMixed with the mode to start again in.
func (r *Reducer) meet(ctx context.Context) error {
	b, g, opening := r.board, r.group, r.opening
	if opening {
		mine := b.Next()
		*signatureOf(mine), mine.Head[modeAt] = g.Signature, byte(r.mode)
		r.opening = false
	}
	b.Post()
	var mixed error
	for member, s := range b.Posts() {
		if member == r.rank {
			continue
		}
		if !b.Arrived(s) {
			if err := r.await(ctx, member, s); err != nil {
				return err
			}
		}
		if !opening {
			continue
		}
		if *signatureOf(s) != g.Signature {
			return g.Call.Mismatch(r.rank, member, signatureOf(s))
		}
		if theirs := mode(s.Head[modeAt]); theirs != r.mode {
			r.mode, mixed = max(r.mode, theirs), errMixed
		}
	}
	return mixed
}

// kernelPolls is how many times longer a rank polls for a post that may follow a kernel.
// Yielding through the ten microseconds of a short one delays the answer.
const kernelPolls = 64

func (r *Reducer) await(ctx context.Context, member int, s *shmem.Slot) error {
	polls := backoff.SpinCount()
	if r.operator == offload.DeviceSide {
		polls *= kernelPolls
	}
	for b := r.board; polls > 0; polls-- {
		if b.Arrived(s) {
			return nil
		}
	}
	waiter := backoff.Waiter{Counter: &r.group.Job.Office.Waits}
	defer waiter.Reset()
	for b := r.board; !b.Arrived(s); {
		if !waiter.Pause() {
			continue
		}
		if err := r.watch(ctx, member, &waiter); err != nil {
			return err
		}
		b.Sleep(s, backoff.MaxSleep)
	}
	return nil
}

// watch looks for a reason why the members from first on will never all post.
func (r *Reducer) watch(ctx context.Context, first int, waiter *backoff.Waiter) error {
	b, g := r.board, r.group
	r.missing = r.missing[:0]
	for member := first; member < r.size; member++ {
		s := b.Posts()[member]
		if b.Arrived(s) {
			continue
		}
		// One that posted, finished and left just now is no loss.
		if !g.Alive(member) && !b.Arrived(s) {
			return job.Left(member)
		}
		r.missing = append(r.missing, member)
	}
	if len(r.missing) == 0 {
		return nil
	}
	return g.Watch(ctx, waiter.Waited(), r.missing)
}

// AwaitUntouched waits, on a broken board, until no neighbour uses this rank's buffers.
func (r *Reducer) AwaitUntouched() {
	var waiter backoff.Waiter
	for member := 0; r.exposed && member < r.size; member++ {
		for member != r.rank && r.board.Touching(member) && r.group.Alive(member) {
			if waiter.Pause() {
				waiter.Sleep()
			}
		}
	}
}
