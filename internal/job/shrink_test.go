package job

import (
	"context"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// Rank 0 has told rank 1 the outcome, and is gone before it tells rank 2.
func TestAnOutcomeThatOneRankHasHeardHoldsForAll(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	hub, err := bootstrap.NewHub(3)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	var jobs [3]*Job
	var joining errgroup.Group
	for rank := range jobs {
		joining.Go(func() (err error) {
			jobs[rank], err = Join(ctx, Config{Identity: hub.Identity(rank)})
			return err
		})
	}
	if err := joining.Wait(); err != nil {
		t.Fatal(err)
	}
	outcome := append(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, 77), 0), 0b111)
	jobs[0].ask(1, notice{noticeHead{Kind: decided, Number: 1}, outcome})
	if err := jobs[0].Close(); err != nil {
		t.Fatal(err)
	}
	for _, j := range jobs[1:] {
		defer j.Close()
		if g, err := j.World.Shrink(ctx); err != nil || g.Context != 77 || !slices.Equal(g.Members, []int{0, 1, 2}) {
			t.Fatalf("rank %d got %+v and the error %v", j.Identity.Rank, g, err)
		}
	}
}
