package collective_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/exact/exacttest"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/internal/test/seed"
	"github.com/gompirun/gompi/reduce"
)

// An exactCase is an input that is split among ranks, and its sum.
type exactCase struct {
	exacttest.Input
	want exacttest.Result
}

func hardCases(t *testing.T, n int) (cases []exactCase) {
	r := rand.New(rand.NewPCG(seed.Fresh(t), 0))
	for terms := range exact.Kinds {
		for _, in := range exacttest.Hard(r, terms, n) {
			cases = append(cases, exactCase{in, in.Sum()})
		}
	}
	return cases
}

// exactly calls ExactSum, or ExactDot if there are two operands.
func exactly[T float32 | float64](ctx context.Context, c *comm.Comm, operands []ranktest.Operand) (float64, error) {
	x, xErr := accel.View[T](operands[0].Buffer)
	y, yErr := accel.View[T](operands[len(operands)-1].Buffer)
	if err := errors.Join(xErr, yErr); err != nil {
		return 0, err
	}
	if len(operands) == 1 {
		return collective.ExactSum(ctx, c, x)
	}
	return collective.ExactDot(ctx, c, x, y)
}

// sumAll splits each case among the ranks, which put their parts in any of the places.
func sumAll(ctx context.Context, c *comm.Comm, cases []exactCase, seed uint64, m ranktest.Memory, places []ranktest.Place) error {
	shared, own := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, uint64(1+c.Rank())))
	for _, in := range cases {
		x, y := in.Split(shared, c.Size())[c.Rank()].Bytes()
		var operands []ranktest.Operand
		for _, contents := range [][]byte{x, y}[:in.Terms.Operands()] {
			o, err := m.Operand(ctx, c, places[own.IntN(len(places))], in.Terms.Width()*(1+own.IntN(4)), contents)
			if err != nil {
				return err
			}
			operands = append(operands, o)
		}
		sum := exactly[float64]
		if in.Terms.Width() == 4 {
			sum = exactly[float32]
		}
		got, err := sum(ctx, c, operands)
		if err == nil {
			err = in.want.CheckRounded(got)
		}
		for _, o := range operands {
			err = errors.Join(err, o.Holds(nil, nil), o.Free())
		}
		if err != nil {
			return fmt.Errorf("%v: %w", in, err)
		}
	}
	return nil
}

func TestExactSumsDoNotDependOnTheRanks(t *testing.T) {
	cases, jobs := hardCases(t, 300), seed.Fresh(t)
	run := func(t *testing.T, job ranktest.Job) {
		jobs++
		job.Run(t, func(ctx context.Context, c *comm.Comm) error {
			return sumAll(ctx, c, cases, jobs, ranktest.Memory{}, []ranktest.Place{ranktest.InSlice})
		})
	}
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		for _, ranks := range []int{1, 2, 5} {
			run(t, ranktest.Job{Ranks: ranks, Config: cfg})
		}
	})
	onEach(t, algorithms[len(transports):], func(t *testing.T, cfg comm.Config) { run(t, ranktest.Job{Ranks: 3, Config: cfg}) })
	t.Run("across hosts", func(t *testing.T) {
		needSharedMemory(t)
		run(t, ranktest.Job{Ranks: 4, Adjust: placed("abab", 0)})
	})
}

func TestExactSumsTakeAnyMemory(t *testing.T) {
	needSharedMemory(t)
	cases, seed := hardCases(t, 300), seed.Fresh(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		// The ranks need not agree on a side.
		job := ranktest.Job{Ranks: 3, Adjust: func(rank int, r *ranktest.Rank) { r.Offload = []string{"device", "host", "auto"}[rank] }}
		job.Run(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			return sumAll(ctx, c, cases, seed, ranktest.Memory{Device: d}, ranktest.AllPlaces)
		}))
	})
}

func TestAccumulatorsShareACollective(t *testing.T) {
	cases, seed := slices.DeleteFunc(hardCases(t, 100), func(c exactCase) bool { return c.Terms.Width() == 4 }), seed.Fresh(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		onEach(t, transports, func(t *testing.T, cfg comm.Config) {
			cfg.Offload = "device"
			ranktest.Run(t, 3, cfg, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
				shared, sums := rand.New(rand.NewPCG(seed, 0)), make([]reduce.Accumulator, len(cases))
				onDevice, err := accel.Alloc[reduce.Accumulator](d, len(sums))
				for i, in := range cases {
					part := in.Split(shared, c.Size())[c.Rank()]
					if in.Y == nil {
						err = errors.Join(err, accel.Accumulate(&sums[i], accel.Host(part.X)))
					} else {
						err = errors.Join(err, sums[i].AddProducts(part.X, part.Y))
					}
				}
				err = errors.Join(err, accel.Copy(onDevice, accel.Host(sums)),
					collective.Allreduce(ctx, c, onDevice, onDevice, reduce.Sum), accel.Copy(accel.Host(sums), onDevice))
				for i, in := range cases {
					if wrong := in.want.Check(opaque.Unwrap(&sums[i])); wrong != nil {
						err = errors.Join(err, fmt.Errorf("%v: %w", in, wrong))
					}
				}
				return err
			}))
		})
	})
}

func TestTheRouteOfAnExactSumNamesTheSideThatAccumulated(t *testing.T) {
	const n = 1000
	for side, want := range map[string]accel.Stats{"host": {ToHost: 8 * n}, "device": {Kernels: 1, ToHost: 1152}} {
		ranktest.Run(t, 2, comm.Config{Offload: side}, ranktest.OnDevice(emu.Open, ranktest.Own, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			x, err := accel.Alloc[float64](d, n)
			if err := errors.Join(err, accel.Fill(x, 2)); err != nil {
				return err
			}
			before := d.Stats()
			dot, err := collective.ExactDot(ctx, c, x, x)
			did := accel.Stats{ToHost: d.Stats().ToHost - before.ToHost, Kernels: d.Stats().Kernels - before.Kernels}
			if err == nil && (dot != 2*4*n || c.LastRoute().Operator != side || did != want) {
				err = fmt.Errorf("on the %s the result is %v, the route is %v, and the device did %+v", side, dot, c.LastRoute(), did)
			}
			return err
		}))
	}
}

// watchedContext calls polled whenever a call is about to wait.
type watchedContext struct {
	context.Context //nolint:containedctx // it is one
	polled          func()
}

func (c watchedContext) Done() <-chan struct{} {
	c.polled()
	return c.Context.Done()
}

// Rank 1 starts the allreduce of x only when rank 0 is waiting in ExactDot, and has freed y.
func TestAnExactSumHoldsItsOperandsAndReadsThemInItsTurn(t *testing.T) {
	waiting := make(chan struct{})
	ranktest.Run(t, 2, comm.Config{}, ranktest.OnDevice(emu.Open, ranktest.Own, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		x := accel.Host([]float64{1})
		y, err := accel.Alloc[float64](d, 1)
		plan, planErr := collective.PlanAllreduce(c, x, x, reduce.Sum)
		if err := errors.Join(err, planErr, accel.Fill(y, 3)); err != nil {
			return err
		}
		var freeErr error
		dotCtx := ctx
		if c.Rank() == 0 {
			dotCtx = watchedContext{ctx, sync.OnceFunc(func() {
				freeErr = y.Free()
				close(waiting)
			})}
		} else {
			<-waiting
		}
		request, err := plan.Start()
		if err != nil {
			return err
		}
		dot, err := collective.ExactDot(dotCtx, c, x, y)
		if err == nil && dot != 12 {
			err = fmt.Errorf("the result is %v, want 12", dot)
		}
		return errors.Join(err, freeErr, request.Wait(ctx))
	}))
}

func errorOfSum(_ float64, err error) error { return err }

func TestBadArgumentsOfAnExactSumAreLocal(t *testing.T) {
	ranktest.Run(t, 2, comm.Config{}, ranktest.OnDevice(emu.Open, ranktest.Own, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		x := accel.Host([]float64{1, 2})
		freed, err := accel.Alloc[float64](d, 2)
		if c.Rank() == 1 {
			var noContext context.Context
			err = errors.Join(err, freed.Free(),
				ranktest.Says(errorOfSum(collective.ExactDot(ctx, c, x, x.Slice(0, 1))), nil, "exactdot", "x has 2 elements and y has 1"),
				ranktest.Says(errorOfSum(collective.ExactSum(ctx, c, freed)), accel.ErrFreed, "exactsum"),
				ranktest.Says(errorOfSum(collective.ExactSum(ctx, nil, x)), nil, "exactsum", "communicator"),
				ranktest.Says(errorOfSum(collective.ExactSum(noContext, c, x)), nil, "exactsum", "context"))
		}
		if sum, sumErr := collective.ExactSum(ctx, c, x); sum != 6 || sumErr != nil {
			return fmt.Errorf("after the errors, the sum is %v and the error %w", sum, sumErr)
		}
		return err
	}))
}

func TestAnExactSumMatchesNoOtherCall(t *testing.T) {
	x := accel.Host([]float64{1})
	for name, other := range map[string]ranktest.Body{
		"exactdot": func(ctx context.Context, c *comm.Comm) error { return errorOfSum(collective.ExactDot(ctx, c, x, x)) },
		"allreduce": func(ctx context.Context, c *comm.Comm) error {
			_, err := collective.AllreduceValue(ctx, c, reduce.Accumulator{}, reduce.Sum)
			return err
		},
	} {
		ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) error {
			if c.Rank() == 0 {
				return ranktest.Says(errorOfSum(collective.ExactSum(ctx, c, x)), comm.ErrMismatch, "exactsum", name)
			}
			return ranktest.Says(other(ctx, c), comm.ErrMismatch, "exactsum", name)
		})
	}
}

// The rank that fails keeps its communicator open until the other has heard of that.
func TestAFailureBeforeTheMergeReachesAllRanks(t *testing.T) {
	for cause, spoil := range map[string]func(context.Context, *accel.Device) (context.Context, accel.Buffer[float64], error){
		"ILLEGAL_ADDRESS": func(ctx context.Context, d *accel.Device) (context.Context, accel.Buffer[float64], error) {
			owner, err := accel.Alloc[float64](d, 8)
			x, wrapErr := accel.Wrap[float64](d, owner.Addr(), 8)
			return ctx, x, errors.Join(err, wrapErr, accel.Accumulate(new(reduce.Accumulator), x), owner.Free())
		},
		"canceled": func(ctx context.Context, d *accel.Device) (context.Context, accel.Buffer[float64], error) {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			x, err := accel.Alloc[float64](d, 8)
			return ctx, x, err
		},
	} {
		onEach(t, transports, func(t *testing.T, cfg comm.Config) {
			cfg.Offload = "device"
			heard := make(chan struct{})
			ranktest.Run(t, 2, cfg, func(ctx context.Context, c *comm.Comm) error {
				if c.Rank() == 0 {
					defer close(heard)
					return ranktest.Says(errorOfSum(collective.ExactSum(ctx, c, accel.Buffer[float64]{})), comm.ErrBroken, "exactsum", "rank 1", cause)
				}
				d, err := emu.Open(1)
				if err != nil {
					return err
				}
				defer d.Close()
				spoilt, x, err := spoil(ctx, d)
				if err != nil {
					return err
				}
				err = ranktest.Says(errorOfSum(collective.ExactSum(spoilt, c, x)), comm.ErrBroken, "exactsum", cause)
				<-heard
				return err
			})
		})
	}
}

func TestAnExactSumDoesNoWorkOnABrokenOrClosedCommunicator(t *testing.T) {
	ranktest.Run(t, 1, comm.Config{Offload: "device"}, ranktest.OnDevice(emu.Open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		cancelled, cancel := context.WithCancel(ctx)
		cancel()
		x, err := accel.Alloc[float32](d, 8)
		err = errors.Join(err,
			ranktest.Says(errorOfSum(collective.ExactSum(cancelled, c, x)), context.Canceled),
			ranktest.Says(errorOfSum(collective.ExactSum(ctx, c, x)), comm.ErrBroken, "exactsum"),
			c.Close(),
			ranktest.Says(errorOfSum(collective.ExactDot(ctx, c, x, x)), comm.ErrClosed, "exactdot"))
		if did := d.Stats(); did != (accel.Stats{}) {
			err = errors.Join(err, fmt.Errorf("the device did %+v", did))
		}
		return err
	}))
}
