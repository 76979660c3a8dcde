package bench

import (
	"context"
	"errors"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

func TestOnlyPoolOperandsAreNewInEveryCall(t *testing.T) {
	device := must(emu.Open(0))
	defer device.Close()
	const calls = 5
	for _, c := range []struct {
		memory      memory
		inPlace     bool
		allocations int
	}{{poolMemory, false, 2 * calls}, {poolMemory, true, calls}, {deviceMemory, false, 0}} {
		a := arena{device: device}
		o := operands{Shape: coll.Allgather.Shape(), sweepCase: sweepCase{c.memory, float32Sum, 64}, rank: 1, ranks: 3}
		check(o.fill(&a, c.inPlace, 0))

		allocations := 0
		counting := func(alloc allocator) (dst, src offload.View, err error) {
			return o.layout(c.inPlace)(func(size int) (offload.View, error) {
				allocations++
				return alloc(size)
			})
		}
		used := []offload.View{o.dst, o.src}
		noting := func(args call) loop {
			return func(int) error {
				if args.dst.Size() != 3*64 || args.src.Size() != 64 || !args.produce {
					t.Errorf("%+v: the call is %+v", c, args)
				}
				used = append(used, args.dst, args.src)
				return errors.Join(args.dst.Writable(), args.src.Readable())
			}
		}
		err := must(a.loopToTime(t.Context(), c.memory, counting, call{dst: o.dst, src: o.src, produce: true}, noting))(calls)
		for i, v := range used {
			if freed := errors.Is(v.Readable(), accel.ErrFreed); freed != (c.memory == poolMemory) {
				t.Errorf("%+v: operand %d has been freed: %t", c, i, freed)
			}
		}
		a.freeInto(&err)
		if err != nil || allocations != c.allocations {
			t.Errorf("%+v: %d allocations, and the error %v", c, allocations, err)
		}
	}
}

// A loop that works although its rank holds no operand before it or after it has allocated its own.
func TestCommandsHoldNoPoolMemoryBetweenCalls(t *testing.T) {
	device := must(emu.Open(0))
	defer device.Close()
	type checker interface {
		checked(context.Context, *arena, sweepCase) (loop, error)
	}
	benchmarks := []checker{&messageBench{}, &messageBench{atOnce: true}}
	for _, k := range timedKinds[:len(timedKinds)-1] {
		benchmarks = append(benchmarks,
			&collectiveBench{kind: k, inPlace: k == coll.Bcast},
			&collectiveBench{kind: k, inPlace: true, sweep: sweep[collectiveRow]{produce: true}})
	}
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
		a := arena{comm: c, device: device}
		for _, b := range benchmarks {
			l := must(b.checked(ctx, &a, sweepCase{poolMemory, float32Sum, 400}))
			before := len(a.held) + len(a.pool.held)
			check(l(2))
			if after := len(a.held) + len(a.pool.held); before != 0 || after != 0 {
				t.Errorf("%+v: rank %d holds %d operands before the loop, and %d after it", b, c.Rank(), before, after)
			}
		}
		return nil
	})
}
