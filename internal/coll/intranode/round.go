package intranode

import (
	"context"
	"errors"
	"slices"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// A slot's header holds the signature and the mode in the first round of a call, and an outcome in
// a round that follows a launch.
const (
	modeAt    = call.SignatureSize
	outcomeAt = modeAt + 1
)

// rounds is one rank's end of the rounds on a board. In its methods, members are numbered by their place on the board.
type rounds struct {
	cfg        Config
	board      *shmem.Board
	mappings   *shmem.Mappings
	members    []int // their numbers in the communicator
	rank, size int
	knowsCore  bool // see knowsItsCore
	spun       int  // how many waits have polled in place of a yield
	warned     bool // of a failure to map that may pass

	// The state of the running call.
	firstRound bool
	mode       mode
	exposed    bool // neighbours may be accessing its buffers
	side       offload.Side
	missing    []int
}

func newRounds(cfg Config, members []int) rounds {
	return rounds{
		cfg: cfg, board: cfg.Board, mappings: cfg.Segment.NewMappings(),
		members: members, rank: slices.Index(members, cfg.Group.Rank), size: len(members), knowsCore: knowsItsCore(cfg, len(members)),
	}
}

func signatureOf(s *shmem.Slot) *call.Signature { return (*call.Signature)(s.Header[:]) }

// round publishes this rank's next slot, and waits for the slots of all others. The first round of
// a call also compares the signatures and the modes.
//
// It reports whether the call can go on. That is false with an error, and also if the modes differ,
// in which case r.mode is the one to start again in.
func (r *rounds) round(ctx context.Context, c *call.Call) (agreed bool, err error) {
	b, first := r.board, r.firstRound
	if first {
		mine := b.NextSlot()
		*signatureOf(mine), mine.Header[modeAt] = c.Signature, byte(r.mode)
		r.firstRound = false
	}
	flags, round := b.Publish()
	agreed = true
	for member, s := range b.Slots() {
		if member == r.rank {
			continue
		}
		if !flags[member].Reached(round) {
			if err := r.await(ctx, c, awaited{flags, member, round}); err != nil {
				return false, err
			}
		}
		if !first {
			continue
		}
		if *signatureOf(s) != c.Signature {
			return false, c.Mismatch(r.cfg.Group.Rank, r.members[member], signatureOf(s))
		}
		if theirs := mode(s.Header[modeAt]); theirs != r.mode {
			r.mode, agreed = max(r.mode, theirs), false
		}
	}
	return agreed, nil
}

// laterRound runs a round that is not the first of its call, so that the modes cannot differ.
func (r *rounds) laterRound(ctx context.Context, c *call.Call) error {
	_, err := r.round(ctx, c)
	return err
}

// chunkRound runs the round for the bytes of a long call that start at an offset. It checks for
// cancellation once in every checkEvery bytes, since a rank that never waits would not notice it.
func (r *rounds) chunkRound(ctx context.Context, c *call.Call, offset, bytes int) (agreed bool, err error) {
	if offset/checkEvery != (offset+bytes)/checkEvery {
		if err := r.cfg.Comm.Check(ctx); err != nil {
			return false, err
		}
	}
	return r.round(ctx, c)
}

// An outcome is what a rank publishes after a step of a launch, as bits.
type outcome byte

const (
	failed      outcome = 1 << iota // it could not map an operand, or get a stream or scratch memory
	unreachable                     // it will never be able to map an operand
	mappedSome                      // it is one of several leaders, and has mapped another member's operand
	wrongGuess                      // it had to wait for the GPU, and the other rule would have picked another rank
)

// outcomeOf returns the outcome of a step that needs the driver and has a fallback, and logs a failure.
func (r *rounds) outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, offload.ErrUnreachable):
		return failed | unreachable
	case !r.warned && !errors.Is(err, offload.ErrRevoked):
		r.warned = true
		r.cfg.Logger.Warn("a collective on device memory takes a slower route, and the next will try again", "cause", err)
	}
	return failed
}

// outcomeRound publishes this rank's outcome, and returns those of all ranks together.
func (r *rounds) outcomeRound(ctx context.Context, c *call.Call, own outcome) (all outcome, err error) {
	r.board.NextSlot().Header[outcomeAt] = byte(own)
	if err := r.laterRound(ctx, c); err != nil {
		return 0, err
	}
	for _, s := range r.board.Slots() {
		all |= outcome(s.Header[outcomeAt])
	}
	if all&failed != 0 {
		return all, r.cfg.Comm.Err() // a broken board is what revokes a lease
	}
	return all, nil
}
