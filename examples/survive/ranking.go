package main

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
	"github.com/gompirun/gompi/reduce"
)

// A ranking holds one rank's progress. A collective that fails leaves its destination
// undefined. So every collective writes to next, which replaces scores only after a success.
type ranking struct {
	web          web
	round        int // the number of rounds that scores includes
	scores, next []int64
}

func newRanking(w web) *ranking {
	return &ranking{web: w, scores: w.firstScores(), next: make([]int64, len(w))}
}

func (r *ranking) commit(round int) { r.round, r.scores, r.next = round, r.next, r.scores }

// finish runs the remaining rounds on whichever ranks stay alive, and returns how many ranks
// took part in the last. It calls before at the start of each round.
//
// A rank may finish and exit while the last collective fails on others. Shrink then treats it
// as dead, and the others repeat that round.
func (r *ranking) finish(ctx context.Context, c *comm.Comm, rounds int, before func(round int)) (ranks int, err error) {
	for {
		if err = r.catchUp(ctx, c); err == nil {
			err = r.advance(ctx, c, rounds, before)
		}
		if !errors.Is(err, comm.ErrPeerLost) {
			return c.Size(), err
		}
		if c, err = c.Shrink(ctx); err != nil { // closing the world closes these too
			return 0, err
		}
	}
}

// catchUp gives all ranks the scores of the one that is furthest. The collective in which a
// rank dies may succeed on some of the others and fail on the rest.
func (r *ranking) catchUp(ctx context.Context, c *comm.Comm) error {
	furthest, err := collective.AllreduceValue(ctx, c, reduce.Loc[int]{Value: r.round, Index: int64(c.Rank())}, reduce.MaxLoc)
	if err != nil {
		return err
	}
	copy(r.next, r.scores)
	if err := collective.Bcast(ctx, c, accel.Host(r.next), int(furthest.Index)); err != nil {
		return err
	}
	r.commit(furthest.Value)
	return nil
}

// advance shares the pages out among c's ranks, and does the rounds that are left.
func (r *ranking) advance(ctx context.Context, c *comm.Comm, rounds int, before func(round int)) error {
	lo, hi := program.Share(c, len(r.web))
	counts := make([]int, c.Size())
	if err := collective.Allgather(ctx, c, accel.Host(counts), accel.Host([]int{hi - lo})); err != nil {
		return err
	}
	for r.round < rounds {
		before(r.round)
		r.web.score(r.next, r.scores, lo, hi)
		if err := collective.Allgatherv(ctx, c, accel.Host(r.next), accel.Host(r.next), counts); err != nil {
			return err
		}
		r.commit(r.round + 1)
	}
	return nil
}
