//go:build !race

package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestPlansAllocateNothing(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 3, Config: cfg}.Spawn(t, func(ctx context.Context, c *comm.Comm) (found error) {
			measure := func(l literal, o operands) error {
				p, err := l.plan(o)
				bound, boundErr := l.plan(o)
				err = errors.Join(err, boundErr, bound.Bind(ctx))
				for _, form := range []struct {
					name string
					run  func() error
				}{
					{"Run", func() error { return p.Run(ctx) }}, {"Start", func() error { return startAndWait(ctx, p) }},
					{"bound Run", func() error { return bound.Run(ctx) }}, {"bound Start", func() error { return startAndWait(ctx, bound) }},
				} {
					run := func() { err = errors.Join(err, form.run()) }
					for range 5 {
						run()
					}
					// The buffers for early messages grow for a while, until there are enough for how far a rank may get ahead.
					n, windows := testing.AllocsPerRun(16, run), 2
					if o.stretch == 1 {
						windows = 20
					}
					for range windows {
						n = min(n, testing.AllocsPerRun(16, run))
					}
					if n != 0 {
						found = errors.Join(found, fmt.Errorf("%s, stretched by %d: %v allocations a %s", l.name, o.stretch, n, form.name))
					}
				}
				return err
			}
			err := errors.Join(eachLiteral(c, 1, onHost, measure), eachLiteral(c, 70_000, onHost, measure))
			return errors.Join(err, found)
		})
	})
}

func TestGroupsAllocateNothing(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 3, Config: cfg}.Spawn(t, func(ctx context.Context, c *comm.Comm) (found error) {
			for _, alloc := range []func(int) (ints, error){inSlices, func(length int) (ints, error) { return comm.Alloc[int32](c, length) }} {
				x, err := tensors(c, 200, alloc)
				p, planErr := collective.PlanAllreduceMany(c, x, x, reduce.Max)
				err = errors.Join(err, planErr, p.Bind(ctx))
				for form, run := range []func(){
					func() { err = errors.Join(err, p.Run(ctx)) },
					func() { err = errors.Join(err, collective.AllreduceMany(ctx, c, x, x, reduce.Max)) }, // it finds its group again
				} {
					if n := min(testing.AllocsPerRun(16, run), testing.AllocsPerRun(16, run)); n != 0 {
						err = errors.Join(err, fmt.Errorf("%v allocations a run of form %d", n, form))
					}
				}
				found = errors.Join(found, err)
			}
			return found
		})
	})
}

// The emulated device allocates for all its work, so only a GPU can show this.
func TestBoundPlansOnAGPUAllocateNothing(t *testing.T) {
	ranktest.NeedGPU(t)
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, withStream(cuda.Open, ranktest.First, func(r streamRank) {
			x, group := r.filled(300_000, 0), r.tensors(200)
			fused, err := collective.PlanAllreduceMany(r.c, group, group, reduce.Sum)
			r.check(err, fused.Bind(r.ctx))
			for _, p := range []*collective.Plan{r.boundSum(x, x), fused} {
				g := r.capture(func() error { return p.Enqueue(r.s) })
				for name, run := range map[string]func(){
					"Run":     func() { r.check(p.Run(r.ctx)) },
					"Start":   func() { r.check(startAndWait(r.ctx, p)) },
					"Enqueue": func() { r.check(p.Enqueue(r.s), r.s.Sync(r.ctx)) },
					"Launch":  func() { r.check(g.Launch(r.s), r.s.Sync(r.ctx)) },
				} {
					for range 5 {
						run()
					}
					if n := testing.AllocsPerRun(25, run); n != 0 {
						r.check(fmt.Errorf("%v allocations a %s; fused: %t", n, name, p == fused))
					}
				}
			}
		}))
	})
}
