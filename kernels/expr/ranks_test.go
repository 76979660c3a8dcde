package expr_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/acceltest"
	"github.com/gompirun/gompi/internal/test/exprtest"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/internal/test/source"
	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

func TestRanksCompareDefinitions(t *testing.T) {
	scaled := func(name string, by float64) reduce.Op {
		return expr.MustDefine(name, func(x, y float) float { return x.Add(y.Mul(expr.Const(by))) })
	}
	for what, c := range map[string]struct {
		other reduce.Op
		want  error
	}{
		"the same again": {scaled("a", 2), nil},
		"written otherwise": {expr.MustDefine("a", func(x, y float) float {
			twice := y.Mul(expr.Const(2.0))
			_ = x.Sqrt()
			return x.Add(twice)
		}), nil},
		"another constant": {scaled("a", 3), comm.ErrMismatch},
		"another name":     {scaled("b", 2), comm.ErrMismatch},
		"operands swapped": {expr.MustDefine("a", func(x, y float) float { return y.Add(x.Mul(expr.Const(2.0))) }), comm.ErrMismatch},
		"a Func":           {reduce.Func("a", func(_, _, _ []float64) {}), comm.ErrMismatch},
	} {
		ops, errs := []reduce.Op{scaled("a", 2), c.other}, make([]error, 2)
		ranktest.Job{Ranks: 2}.Errors(t, func(ctx context.Context, world *comm.Comm) error {
			x := accel.Host([]float64{1})
			errs[world.Rank()] = collective.Allreduce(ctx, world, x, x, ops[world.Rank()])
			return nil
		})
		for rank, err := range errs {
			if !errors.Is(err, c.want) {
				t.Errorf("%s, rank %d: got %v, want %v", what, rank, err, c.want)
			}
		}
	}
}

func TestAllreduceOnDevices(t *testing.T) {
	const ranks, n = 5, 20_001
	acceltest.IsolateCache(t)
	srcs, want := make([][]exprtest.Matrix, ranks), make([]exprtest.Matrix, n)
	for rank := range srcs {
		for range n {
			srcs[rank] = append(srcs[rank], exprtest.Matrix{rand.Float32(), rand.Float32(), rand.Float32(), rand.Float32()})
		}
	}
	if err := reduce.Apply(exprtest.MatrixProduct, want, srcs...); err != nil {
		t.Fatal(err)
	}
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		d, err := open(0)
		if err != nil {
			t.Fatal(err)
		}
		defer d.Close()
		for _, transport := range []string{"auto", "tcp"} {
			for _, offload := range []string{"auto", "host", "device"} {
				before := d.Stats().Kernels
				ranktest.Run(t, ranks, comm.Config{Transport: transport, Offload: offload}, func(ctx context.Context, c *comm.Comm) error {
					x, err := accel.Alloc[exprtest.Matrix](d, n)
					got := make([]exprtest.Matrix, n)
					if err == nil {
						err = errors.Join(accel.Copy(x, accel.Host(srcs[c.Rank()])),
							collective.Allreduce(ctx, c, x, x, exprtest.MatrixProduct), accel.Copy(accel.Host(got), x), x.Free())
					}
					if err == nil && !slices.Equal(got, want) {
						err = fmt.Errorf("transport %s, offload %s: the result is not that of reduce.Apply", transport, offload)
					}
					return err
				})
				// Ranks of one process cannot map each other's memory on a GPU, as neighbours must.
				if ran := d.Stats().Kernels > before; offload != "auto" && transport == "tcp" && ran != (offload == "device") {
					t.Errorf("transport %s, offload %s: kernels ran: %v", transport, offload, ran)
				}
			}
		}
	})
}

// Each operator is new when it is enqueued, and the stream may be waiting for the one before.
func TestNewOperatorsOnABusyStream(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		d, err := open(0)
		if err != nil {
			t.Fatal(err)
		}
		defer d.Close()
		xs := make([]accel.Buffer[float64], 2)
		for rank := range xs {
			if xs[rank], err = accel.Alloc[float64](d, 1); err != nil || accel.Fill(xs[rank], 1) != nil {
				t.Fatal("cannot make an operand:", err)
			}
		}
		ranktest.Run(t, len(xs), comm.Config{Transport: "tcp", Offload: "device"}, func(ctx context.Context, c *comm.Comm) error {
			x, got := xs[c.Rank()], []float64{0}
			s, err := d.NewStream()
			for by := 1.0; by <= 3 && err == nil; by++ {
				op := expr.MustDefine("scaled", func(x, y float) float { return y.FMA(expr.Const(by), x) })
				var plan *collective.Plan
				if plan, err = collective.PlanAllreduce(c, x, x, op); err == nil {
					err = plan.Enqueue(s)
				}
			}
			if err == nil {
				err = errors.Join(s.Sync(ctx), accel.Copy(accel.Host(got), x))
			}
			if err == nil && got[0] != 2*3*4 {
				err = fmt.Errorf("got %v", got)
			}
			return err
		})
	})
}

func TestOnlyItsUsersLinkTheCompiler(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil || testing.Short() {
		t.Skip("it builds programs")
	}
	for program, want := range map[string]bool{"kmeans": false, "welford": true} {
		binary := source.Build(t, "examples/"+program, t.TempDir())
		symbols, err := exec.CommandContext(t.Context(), "go", "tool", "nm", binary).Output()
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range []string{"/ptx.(*writer).step", "/sim.(*Simulator).Combine"} {
			if got := strings.Contains(string(symbols), name); got != want {
				t.Errorf("%s links %s: %v, want %v", program, name, got, want)
			}
		}
	}
}
