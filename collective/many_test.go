package collective_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

// tensors returns n buffers of different lengths, in which every element of buffer i is i plus the rank.
func tensors(c *comm.Comm, n int, alloc func(length int) (ints, error)) (all []ints, err error) {
	for i := range n {
		x, err := alloc(1 + i*37%300)
		if err := errors.Join(err, accel.Fill(x, int32(i+c.Rank()))); err != nil {
			return nil, err
		}
		all = append(all, x)
	}
	return all, nil
}

func inSlices(length int) (ints, error) { return accel.Host(make([]int32, length)), nil }

// holdSums checks that some buffers hold the sums of the tensors of all ranks.
func holdSums(c *comm.Comm, all []ints) (err error) {
	for i, x := range all {
		err = errors.Join(err, holds(x, stretched([]int32{int32(i*c.Size() + c.Size()*(c.Size()-1)/2)}, x.Len())...))
	}
	return err
}

func (r streamRank) tensors(n int) []ints {
	all, err := tensors(r.c, n, func(length int) (ints, error) { return accel.Alloc[int32](r.d, length) })
	r.check(err)
	return all
}

// work returns what the devices of all ranks have done during a call.
func (r streamRank) work(call func()) (kernels, copied int64) {
	before := r.d.Stats()
	call()
	after := r.d.Stats()
	did := [2]int64{after.Kernels - before.Kernels, after.WithinDevice + after.ToHost + after.ToDevice - before.WithinDevice - before.ToHost - before.ToDevice}
	did, err := collective.AllreduceValue(r.ctx, r.c, did, reduce.Sum)
	r.check(err)
	return did[0], did[1]
}

// In a bound plan every rank launches the kernel, and the last to arrive does the work.
func TestAGroupOnAGPUIsOneKernelWithoutCopies(t *testing.T) {
	amongNeighbours(t, 3, func(r streamRank) {
		dsts, srcs := r.tensors(200), r.tensors(200)
		plan := func() *collective.Plan {
			p, err := collective.PlanAllreduceMany(r.c, dsts, srcs, reduce.Sum)
			r.check(err)
			return p
		}
		unbound, bound := plan(), plan()
		r.check(bound.Bind(r.ctx), unbound.Enqueue(r.s), r.s.Sync(r.ctx)) // by now the ranks know that they can map each other
		for _, form := range []struct {
			name    string
			kernels int64
			call    func()
		}{
			{"a blocking call", 1, func() { r.check(collective.AllreduceMany(r.ctx, r.c, dsts, srcs, reduce.Sum)) }},
			{"Enqueue", 1, func() { r.check(unbound.Enqueue(r.s), r.s.Sync(r.ctx)) }},
			{"a bound run", 3, func() { r.check(bound.Run(r.ctx)) }},
			{"a graph", 3, func() {
				g := r.capture(func() error { return bound.Enqueue(r.s) })
				r.check(g.Launch(r.s), g.Launch(r.s), r.s.Sync(r.ctx), g.Close())
			}},
		} {
			for _, x := range dsts {
				r.check(accel.Fill(x, -1))
			}
			r.check(meet(r.ctx, r.c))
			if kernels, copied := r.work(form.call); kernels != form.kernels || copied != 0 {
				r.check(fmt.Errorf("%s took %d kernels and copied %d bytes, want %d and none", form.name, kernels, copied, form.kernels))
			}
			r.check(holdSums(r.c, dsts))
		}
	})
}

// No kernel of such an operator takes a list, and a launch for each buffer would be slower than the copies.
func TestAGroupIsPackedForADefinedOperator(t *testing.T) {
	add := expr.MustDefine("add", func(x, y expr.Value[int32]) expr.Value[int32] { return x.Add(y) })
	amongNeighbours(t, 2, func(r streamRank) {
		x := r.tensors(200)
		kernels, copied := r.work(func() { r.check(collective.AllreduceMany(r.ctx, r.c, x, x, add)) })
		if route := r.c.LastRoute(); kernels > 9 || copied == 0 || route.Operator != "device" {
			r.check(fmt.Errorf("it took %d kernels and copied %d bytes, by %v", kernels, copied, route))
		}
		r.check(holdSums(r.c, x))
	})
}

// A kernel takes the lists of at most 16 ranks.
func TestAGroupOfManyRanksOnAGPU(t *testing.T) {
	needSharedMemory(t)
	job := ranktest.Job{Ranks: 17, Config: comm.Config{Offload: "device"}}
	job.Run(t, ranktest.OnDevice(emu.Open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		x, err := tensors(c, 40, func(length int) (ints, error) { return accel.Alloc[int32](d, length) })
		err = errors.Join(err, collective.Barrier(ctx, c))
		before := d.Stats().Kernels // of all ranks, since they share the process
		err = errors.Join(err, collective.Barrier(ctx, c), collective.AllreduceMany(ctx, c, x, x, reduce.Sum), collective.Barrier(ctx, c))
		if kernels := d.Stats().Kernels - before; kernels > 2*17+1 {
			err = errors.Join(err, fmt.Errorf("it took %d kernels, and packing and unpacking take two on each rank", kernels))
		}
		return errors.Join(err, holdSums(c, x))
	}))
}

// As in TestBuffersFromAllocAreFoldedInPlace, the route shows the path at this size.
func TestAGroupFromAllocIsFoldedInPlace(t *testing.T) {
	needSharedMemory(t)
	ranktest.Run(t, 3, comm.Config{Transport: "shm", Offload: "host"}, func(ctx context.Context, c *comm.Comm) error {
		sumBy := func(algorithm string, alloc func(int) (ints, error)) error {
			x, err := tensors(c, 20, alloc)
			if err := errors.Join(err, collective.AllreduceMany(ctx, c, x, x, reduce.Sum)); err != nil {
				return err
			}
			if route := c.LastRoute(); route.Algorithm != algorithm {
				return fmt.Errorf("the call went by %v, want %s", route, algorithm)
			}
			return holdSums(c, x)
		}
		return errors.Join(sumBy("whole", inSlices), sumBy("sliced", func(length int) (ints, error) { return comm.Alloc[int32](c, length) }))
	})
}

// Rank 0's buffers follow each other in one allocation, so it lends that to the others, whose lists cannot take a message.
func TestAListReceivesANeighboursDeviceMemory(t *testing.T) {
	needSharedMemory(t)
	job := ranktest.Job{Ranks: 2, Config: comm.Config{Offload: "device", Algorithm: "direct"}}
	job.Spawn(t, withStream(emu.Open, ranktest.First, func(r streamRank) {
		const n = 64 << 10
		x := []ints{r.filled(n, 1), r.filled(3*n, 1)}
		if r.c.Rank() == 0 {
			all := r.filled(4*n, 1)
			x = []ints{all.Slice(0, n), all.Slice(n, 4*n)}
		}
		r.check(collective.AllreduceMany(r.ctx, r.c, x, x, reduce.Sum))
		for _, b := range x {
			r.check(holds(b, stretched([]int32{2}, b.Len())...))
		}
	}))
}

// A rank has 1,024 listings, and the route shows whether a call has got one.
func TestListingsAreReleasedWithoutTheCollector(t *testing.T) {
	const listings, remembered = 1024, 32
	needSharedMemory(t)
	job := ranktest.Job{Ranks: 3, Config: comm.Config{Transport: "shm", Offload: "host"}}
	job.Spawn(t, withStream(emu.Open, ranktest.First, func(r streamRank) {
		debug.SetGCPercent(-1)
		x, err := tensors(r.c, 20, func(length int) (ints, error) { return comm.Alloc[int32](r.c, length) })
		r.check(err)
		expect := func(when, algorithm string) {
			if route := r.c.LastRoute(); route.Algorithm != algorithm {
				r.check(fmt.Errorf("%s went by %v, want %s", when, route, algorithm))
			}
		}
		plan := func() *collective.Plan {
			p, err := collective.PlanAllreduceMany(r.c, x, x, reduce.Max)
			r.check(err)
			return p
		}
		for range listings - remembered - 1 {
			r.check(plan().Run(r.ctx))
		}
		for i := range 2 * remembered {
			other := append(slices.Clone(x), make([]ints, i)...)
			r.check(collective.AllreduceMany(r.ctx, r.c, other, other, reduce.Max))
			expect("a blocking call", "sliced")
		}
		for range 2 {
			p := plan()
			r.check(p.Run(r.ctx), p.Close())
			expect("Run", "sliced")
			p = plan()
			request, err := p.Start()
			r.check(err, p.Close(), request.Wait(r.ctx))
			expect("Start", "sliced")
			p = plan()
			r.check(p.Enqueue(r.s), p.Close(), r.s.Sync(r.ctx))
			expect("Enqueue", "sliced")
			p = plan()
			r.check(p.Bind(r.ctx), p.Run(r.ctx))
			expect("a bound run", "sliced")
			r.check(meet(r.ctx, r.c), p.Close())
		}
		r.check(plan().Run(r.ctx))
		expect("the last plan with a listing", "sliced")
		r.check(plan().Run(r.ctx))
		expect("one plan too many", "whole")
	}))
}

func TestARememberedGroupNoticesAFreedBuffer(t *testing.T) {
	ranktest.Run(t, 1, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		x, err := tensors(c, 3, func(length int) (ints, error) { return comm.Alloc[int32](c, length) })
		if err != nil {
			return err
		}
		return errors.Join(collective.AllreduceMany(ctx, c, x, x, reduce.Sum), x[1].Free(),
			ranktest.Says(collective.AllreduceMany(ctx, c, x, x, reduce.Sum), accel.ErrFreed, "srcs[1]"))
	})
}

// Whether the list is remembered must make no difference.
func TestAnEmptyBufferOfAGroupIsNotUsed(t *testing.T) {
	ranktest.Run(t, 1, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		freed, err := comm.Alloc[int32](c, 8)
		x := []ints{accel.Host([]int32{1}), freed.Slice(0, 0), accel.Host([]int32{2})}
		return errors.Join(err, freed.Free(), collective.AllreduceMany(ctx, c, x, x, reduce.Sum), collective.AllreduceMany(ctx, c, x, x, reduce.Sum))
	})
}

func TestBadGroups(t *testing.T) {
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		x, y := accel.Host(make([]int32, 10)), accel.Host(make([]int32, 10))
		freed, err := comm.Alloc[int32](c, 10)
		errs := []error{err, freed.Free()}
		for want, group := range map[string][2][]ints{
			"allreducemany on world: dsts has 1 buffers and srcs has 2": {{x}, {x, y}},
			"dsts[1] has 3 elements and srcs[1] has 10":                 {{x, y.Slice(0, 3)}, {x, y}},
			"dsts[0] overlaps dsts[1]":                                  {{x, x}, {x, x}},
			"dsts[0] overlaps srcs[0]":                                  {{x.Slice(1, 6)}, {x.Slice(0, 5)}},
			"dsts[1] overlaps srcs[0]":                                  {{y.Slice(0, 5), x.Slice(4, 9)}, {x.Slice(0, 5), y.Slice(5, 10)}},
			"srcs[1]: buffer was freed":                                 {{x, y}, {x, freed}},
			"there are 65537 buffers, and one call takes at most 65536": {make([]ints, 1<<16+1), make([]ints, 1<<16+1)},
		} {
			_, err := collective.PlanAllreduceMany(c, group[0], group[1], reduce.Sum)
			errs = append(errs, ranktest.Says(err, nil, want), ranktest.Says(collective.AllreduceMany(ctx, c, group[0], group[1], reduce.Sum), nil, want))
		}
		// The communicator is as it was. One source may serve twice, and a group may be empty.
		errs = append(errs, accel.Fill(x, 1), collective.AllreduceMany[int32](ctx, c, nil, nil, reduce.Sum),
			collective.AllreduceMany(ctx, c, []ints{y.Slice(5, 10), {}, y.Slice(0, 5)}, []ints{x.Slice(0, 5), {}, x.Slice(0, 5)}, reduce.Sum))
		return errors.Join(append(errs, allEqual(y.Elems(), 2))...)
	})
}

func TestCallsThatDifferInTheirVariant(t *testing.T) {
	x, halves := func(n int) accel.Buffer[float32] { return accel.Host(make([]float32, n)) }, accel.Host(make([]reduce.Float16, 8))
	many := func(op reduce.Op, lengths ...int) ranktest.Body {
		return func(ctx context.Context, c *comm.Comm) error {
			var group []accel.Buffer[float32]
			for _, n := range lengths {
				group = append(group, x(n))
			}
			return collective.AllreduceMany(ctx, c, group, group, op)
		}
	}
	plain := func(ctx context.Context, c *comm.Comm) error {
		return collective.Allreduce(ctx, c, x(8), x(8), reduce.Sum)
	}
	for _, c := range []struct {
		calls [2]ranktest.Body
		words []string
	}{
		{[2]ranktest.Body{many(reduce.Sum, 3, 5), many(reduce.Sum, 5, 3)}, []string{"allreducemany #1", "counts", "checksum"}},
		{[2]ranktest.Body{many(reduce.Sum, 3, 5), many(reduce.Sum, 3, 5, 0)}, []string{"counts"}},
		{[2]ranktest.Body{many(reduce.Sum, 8), plain}, []string{"allreducemany"}},
		{[2]ranktest.Body{many(reduce.ScaledSum(0.5), 8), many(reduce.ScaledSum(0.25), 8)}, []string{"ScaledSum(0.", "another factor"}},
		{[2]ranktest.Body{
			func(ctx context.Context, c *comm.Comm) error {
				return collective.AllreduceWide(ctx, c, x(8), halves, reduce.Sum)
			},
			func(ctx context.Context, c *comm.Comm) error {
				return collective.Allreduce(ctx, c, accel.Host(make([]reduce.Float16, 8)), halves, reduce.Sum)
			},
		}, []string{"allreducewide"}},
		{[2]ranktest.Body{
			func(ctx context.Context, c *comm.Comm) error {
				return expect(ctx, c, reduce.Sum, 2, [4]float32{}, [4]float32{})
			},
			plain,
		}, []string{"type", "float32"}},
	} {
		onEach(t, transports, func(t *testing.T, cfg comm.Config) {
			ranktest.Run(t, 2, cfg, func(ctx context.Context, world *comm.Comm) error {
				return ranktest.Says(c.calls[world.Rank()](ctx, world), comm.ErrMismatch, c.words...)
			})
		})
	}
}

func TestFreeingOneBufferOfAGroup(t *testing.T) {
	onStreams(t, 2, func(r streamRank) {
		x := r.tensors(5)
		unbound, err := collective.PlanAllreduceMany(r.c, x, x, reduce.Sum)
		r.check(err)
		// The run that is queued still gets the buffer, and the pool does not hand it out before that.
		last := r.pooled(x[4].Len(), int32(4+r.c.Rank()))
		group := append(slices.Clone(x[:4]), last)
		queued, err := collective.PlanAllreduceMany(r.c, group, group, reduce.Sum)
		r.check(err)
		other := r.newStream()
		r.inTurn(0, func() {
			r.check(queued.Enqueue(r.s), accel.FreeAsync(other.s, last))
			x[4] = other.pooled(last.Len(), 77)
		}, func() { r.check(queued.Enqueue(r.s)) })
		r.check(r.s.Sync(r.ctx), holdSums(r.c, x[:4]))
		if r.c.Rank() == 0 {
			other.finds(x[4], 77)
			r.check(ranktest.Says(queued.Run(r.ctx), accel.ErrFreed, "srcs[4]"))
		} else {
			r.finds(last, 9)
		}

		bound, err := collective.PlanAllreduceMany(r.c, x[:4], x[:4], reduce.Max)
		r.check(err, bound.Bind(r.ctx), bound.Run(r.ctx), meet(r.ctx, r.c))
		if r.c.Rank() == 0 {
			r.check(x[2].Free(), ranktest.Says(unbound.Enqueue(r.s), accel.ErrFreed), ranktest.Says(bound.Run(r.ctx), accel.ErrFreed))
		} else {
			r.check(ranktest.Says(bound.Run(r.ctx), comm.ErrPeerLost))
		}
	})
}

// A request owns the buffers of its group, so that freeing one takes effect only when it has ended.
func TestAStartedGroupHoldsItsBuffers(t *testing.T) {
	needSharedMemory(t)
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		x, err := tensors(c, 3, func(length int) (ints, error) { return comm.Alloc[int32](c, length) })
		if err != nil {
			return err
		}
		p, err := collective.PlanAllreduceMany(c, x, x, reduce.Sum)
		if err != nil {
			return err
		}
		if c.Rank() == 1 {
			return errors.Join(holdBack(ctx, c), p.Run(ctx), holdSums(c, x))
		}
		r, err := p.Start()
		return errors.Join(err, x[2].Free(), letGo(ctx, c), r.Wait(ctx), holdSums(c, x[:2]))
	})
}

// A plan need not be closed, so its buffers must not keep it from being collected.
func TestAPlanOfAGroupIsCollected(t *testing.T) {
	ranktest.Run(t, 1, comm.Config{}, ranktest.OnDevice(emu.Open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		kept, err := accel.Alloc[int32](d, 10)
		dropped, collected := make([]int32, 1000), make(chan struct{})
		runtime.AddCleanup(&dropped[0], func(c chan struct{}) { close(c) }, collected)
		group := []ints{kept, accel.Host(dropped)}
		_, planErr := collective.PlanAllreduceMany(c, group, group, reduce.Sum)
		for err = errors.Join(err, planErr); err == nil; err = ctx.Err() {
			runtime.GC()
			select {
			case <-collected:
				return kept.Free()
			case <-time.After(time.Millisecond):
			}
		}
		return err
	}))
}
