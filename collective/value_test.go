package collective_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// movesValues runs each collective of values, where rank r has the value of(r).
func movesValues[T any](ctx context.Context, c *comm.Comm, of func(rank int) T) error {
	me, root, all := c.Rank(), c.Size()/2, make([]T, c.Size())
	for rank := range all {
		all[rank] = of(rank)
	}
	var errs [4]error
	var got, want struct {
		Bcast, Scatter    T
		Gather, Allgather []T
	}
	want.Bcast, want.Scatter, want.Allgather = all[root], all[me], all
	if me == root {
		want.Gather = all
	}
	got.Bcast, errs[0] = collective.BcastValue(ctx, c, of(me), root)
	got.Gather, errs[1] = collective.GatherValues(ctx, c, of(me), root)
	got.Allgather, errs[2] = collective.AllgatherValues(ctx, c, of(me))
	got.Scatter, errs[3] = collective.ScatterValues(ctx, c, want.Gather, root)
	if err := errors.Join(errs[:]...); err != nil || reflect.DeepEqual(got, want) {
		return err
	}
	return fmt.Errorf("got %.200v, want %.200v", fmt.Sprint(got), fmt.Sprint(want))
}

func TestCollectivesOfValues(t *testing.T) {
	for _, hosts := range []string{"a", "aaa", "abab", "abc"} {
		ranktest.Job{Ranks: len(hosts), Hosts: strings.Split(hosts, "")}.Run(t, func(ctx context.Context, c *comm.Comm) error {
			return errors.Join(
				movesValues(ctx, c, func(r int) [2]int { return [2]int{r, -r} }),
				movesValues(ctx, c, func(int) struct{} { return struct{}{} }),
				movesValues(ctx, c, func(r int) string { return strings.Repeat("x", 70+r) }), // around what a header holds
				movesValues(ctx, c, func(r int) []float32 { return [][]float32{nil, make([]float32, 1<<18), {}, {1, 2, 3}}[r] }),
				movesValues(ctx, c, func(r int) map[string][]int { return map[string][]int{fmt.Sprint(r): {r}} }))
		})
	}
}

// The number of a collective tells how many have run before it.
func TestSmallValuesTakeOneCollective(t *testing.T) {
	commtest.Run(t, 3, func(t *testing.T, c *comm.Comm) {
		ctx := t.Context()
		_, bcastErr := collective.BcastValue(ctx, c, "small", 0)
		_, gatherErr := collective.GatherValues(ctx, c, 1.5, 0)
		_, allErr := collective.AllgatherValues(ctx, c, []int{1, 2})
		next, err := c.Dup(ctx)
		if err := errors.Join(bcastErr, gatherErr, allErr, err); err != nil || next.String() != "world/4:0" {
			t.Errorf("the next collective has made %v, and the error is %v", next, err)
		}
	})
}

func TestTheRootGetsACopyToo(t *testing.T) {
	commtest.Run(t, 1, func(t *testing.T, c *comm.Comm) {
		mine := make([]int, 100)
		got, err := collective.BcastValue(t.Context(), c, mine, 0)
		if err != nil || &got[0] == &mine[0] {
			t.Errorf("the result is the argument, or there is the error %v", err)
		}
	})
}

func TestValuesThatOneRankCannotGiveFailOnAll(t *testing.T) {
	huge := make([]byte, 1<<30) // which is never touched
	commtest.Job{Hosts: []string{"a", "a", "b"}}.Run(t, func(t *testing.T, c *comm.Comm) {
		ctx, value, bytes := t.Context(), any(1), []byte{1}
		if c.Rank() == 1 {
			value, bytes = func() {}, huge
		}
		_, bcast := collective.BcastValue(ctx, c, value, 1)
		_, unused := collective.BcastValue(ctx, c, value, 0)
		_, gather := collective.GatherValues(ctx, c, value, 2)
		_, allgather := collective.AllgatherValues(ctx, c, bytes)
		_, scatter := collective.ScatterValues(ctx, c, []int{1, 2}, 0)
		_, root := collective.BcastValue(ctx, c, 0, 3)
		err := errors.Join(unused, ranktest.Says(bcast, nil, "bcastvalue #1 on world: rank 1: encoding a interface {}", "func()"),
			ranktest.Says(gather, nil, "gathervalues", "rank 1: encoding"), ranktest.Says(allgather, nil, "rank 1: ", "limit of 1 GiB"),
			ranktest.Says(scatter, nil, "rank 0: want a value for each of the 3 ranks, and got 2"), ranktest.Says(root, nil, "root 3 is not"),
			collective.Barrier(ctx, c))
		if err != nil {
			t.Error(err)
		}
	})
}

func TestCollectivesOfValuesThatDoNotMatch(t *testing.T) {
	type id int
	for want, odd := range map[string]func(context.Context, *comm.Comm) error{
		"rank 2 passed type collective_test.id, rank 0 passed int": func(ctx context.Context, c *comm.Comm) error {
			_, err := collective.BcastValue(ctx, c, id(1), 0)
			return err
		},
		"rank 2 passed root 1, rank 0 passed 0": func(ctx context.Context, c *comm.Comm) error {
			_, err := collective.BcastValue(ctx, c, 1, 1)
			return err
		},
		"rank 2 called gathervalues": func(ctx context.Context, c *comm.Comm) error {
			_, err := collective.GatherValues(ctx, c, 1, 0)
			return err
		},
		"rank 2 called bcast, ": func(ctx context.Context, c *comm.Comm) error {
			return collective.Bcast(ctx, c, accel.Host([]int{1}), 0)
		},
	} {
		ranktest.Run(t, 3, comm.Config{}, func(ctx context.Context, c *comm.Comm) (err error) {
			if c.Rank() == 2 {
				err = odd(ctx, c)
			} else {
				_, err = collective.BcastValue(ctx, c, 1, 0)
			}
			return errors.Join(ranktest.Says(err, comm.ErrMismatch, want), ranktest.Says(c.Err(), comm.ErrBroken))
		})
	}
}
