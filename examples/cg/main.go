// Cg solves Poisson's equation on the unit square by conjugate gradients. Each rank has a
// strip of the grid. It exchanges edge rows with the strips on either side, and all ranks sum
// their dot products. Those sums are exact, so the iterates that it prints have the same digits
// on any number of ranks.
//
//	gompirun -n 4 ./cg -grid 500
//
// It fails unless the result is the known solution.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
	"github.com/gompirun/gompi/reduce"
)

const (
	tolerance = 1e-10 // of the residual, relative to the load
	maxError  = 1e-8  // at any point
)

// solution is zero on the boundary. Second differences are exact for a cubic, so it also solves
// the equations of any grid.
func solution(x, y float64) float64 { return x * (1 - x*x) * y * (1 - y) }

// load is minus the Laplacian of solution.
func load(x, y float64) float64 { return 6*x*y*(1-y) + 2*x*(1-x*x) }

func main() { program.Main("cg", run) }

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	var n, limit, every int
	flags := flag.NewFlagSet("cg", flag.ContinueOnError)
	program.Count(flags, &n, "grid", 200, 10_000, "the `number` of points each way")
	program.Count(flags, &limit, "iterations", 100_000, 1e9, "give up after this `number` of iterations")
	program.Count(flags, &every, "every", 100, 1e9, "print the iterate after every so `many` iterations")
	problem := program.Parse(flags, args, 0, "[flags]\n\nSolves Poisson's equation on a square grid, and checks the result.")
	if ok, err := program.Agree(ctx, world, problem, stdout); !ok {
		return err
	}

	s := newStrip(world, n)
	u, iterations, err := solve(ctx, s, limit, func(iteration int, u field, square float64, last bool) error {
		if iteration%every != 0 && !last {
			return nil
		}
		total, err := s.total(ctx, u)
		if err == nil && world.Rank() == 0 {
			_, err = fmt.Fprintf(stdout, "iteration %d: residual %.16e, sum of the iterate %.16e\n", iteration, math.Sqrt(square), total)
		}
		return err
	})
	if err != nil {
		return err
	}
	worst := 0.0
	for i, want := range s.own(s.sample(solution)) {
		worst = max(worst, math.Abs(s.own(u)[i]-want))
	}
	if worst, err = collective.AllreduceValue(ctx, world, worst, reduce.Max); err != nil || world.Rank() != 0 {
		return err
	}
	if !(worst <= maxError) {
		return fmt.Errorf("after %d iterations the result is %.1e from the known solution: want at most %.0e", iterations, worst, maxError)
	}
	_, err = fmt.Fprintf(stdout, "%dx%d points, ranks: %d, iterations: %d, furthest from the known solution: %.1e\n",
		n, n, world.Size(), iterations, worst)
	return err
}

// An observer gets each iterate and the square of its residual.
type observer func(iteration int, u field, square float64, last bool) error

// solve starts from zero, and stops at the tolerance or after limit iterations.
func solve(ctx context.Context, s strip, limit int, observe observer) (u field, iterations int, err error) {
	u, residual, direction, image := s.newField(), s.sample(load), s.sample(load), s.newField()
	square, err := s.dot(ctx, residual, residual)
	if err != nil {
		return nil, 0, err
	}
	for enough := tolerance * tolerance * square; ; iterations++ {
		last := !(square > enough) || iterations == limit
		if err := observe(iterations, u, square, last); err != nil || last {
			return u, iterations, err
		}
		if err := s.apply(ctx, image, direction); err != nil {
			return nil, 0, err
		}
		curvature, err := s.dot(ctx, direction, image)
		if err != nil {
			return nil, 0, err
		}
		previous, stride := square, square/curvature
		combine(s.own(u), 1, stride, s.own(direction))
		combine(s.own(residual), 1, -stride, s.own(image))
		if square, err = s.dot(ctx, residual, residual); err != nil {
			return nil, 0, err
		}
		combine(s.own(direction), square/previous, 1, s.own(residual))
	}
}

// combine sets x to a*x + b*y.
func combine(x []float64, a, b float64, y []float64) {
	for i := range x {
		x[i] = a*x[i] + b*y[i]
	}
}
