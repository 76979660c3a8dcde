package main

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
)

// A strip is one rank's rows of a square grid. Where ranks outnumber rows, the last have none.
type strip struct {
	world         *comm.Comm
	n             int // points each way, without the boundary
	first, height int
}

func newStrip(world *comm.Comm, n int) strip {
	lo, hi := program.Share(world, n)
	return strip{world, n, lo, hi - lo}
}

// A field has a value for each point of a strip, and a halo row on either side. A halo row on
// the boundary of the grid stays zero.
type field []float64

func (s strip) newField() field { return make(field, (s.height+2)*s.n) }

// row returns a row from 0 to height-1, or the halo at -1 or height.
func (s strip) row(f field, i int) []float64 { return f[(i+1)*s.n:][:s.n] }

func (s strip) own(f field) []float64 { return f[s.n : len(f)-s.n] }

// sample returns the field of a function on the unit square.
func (s strip) sample(at func(x, y float64) float64) field {
	f, h := s.newField(), 1/float64(s.n+1)
	for i := range s.own(f) {
		s.own(f)[i] = at(float64(i%s.n+1)*h, float64(s.first+i/s.n+1)*h)
	}
	return f
}

// startExchange begins to fill f's halo from the strips on either side.
func (s strip) startExchange(f field) (requests []comm.Request, err error) {
	const tag = 0
	for _, side := range []struct {
		inside           bool
		rank, edge, halo int
	}{
		{s.first > 0, s.world.Rank() - 1, 0, -1},
		{s.first+s.height < s.n, s.world.Rank() + 1, s.height - 1, s.height},
	} {
		if !side.inside || s.height == 0 {
			continue
		}
		in, err := comm.StartRecv(s.world, accel.Host(s.row(f, side.halo)), side.rank, tag)
		if err != nil {
			return nil, err
		}
		out, err := comm.StartSend(s.world, accel.Host(s.row(f, side.edge)), side.rank, tag)
		if err != nil {
			return nil, err
		}
		requests = append(requests, in, out)
	}
	return requests, nil
}

// apply sets dst to minus the five-point Laplacian of src. It computes the rows that do not
// need the halo while the halo is being exchanged.
func (s strip) apply(ctx context.Context, dst, src field) error {
	requests, err := s.startExchange(src)
	if err != nil || s.height == 0 {
		return err
	}
	for i := 1; i < s.height-1; i++ {
		s.applyToRow(dst, src, i)
	}
	if err := comm.WaitAll(ctx, requests...); err != nil {
		return err
	}
	s.applyToRow(dst, src, 0)
	s.applyToRow(dst, src, s.height-1)
	return nil
}

func (s strip) applyToRow(dst, src field, i int) {
	out, above, here, below := s.row(dst, i), s.row(src, i-1), s.row(src, i), s.row(src, i+1)
	scale := float64(s.n+1) * float64(s.n+1)
	for j := range out {
		v := 4*here[j] - above[j] - below[j]
		if j > 0 {
			v -= here[j-1]
		}
		if j < s.n-1 {
			v -= here[j+1]
		}
		out[j] = scale * v
	}
}

// dot returns the dot product over the whole grid. It is rounded only once, so it does not depend
// on how the grid is split.
func (s strip) dot(ctx context.Context, f, g field) (float64, error) {
	return collective.ExactDot(ctx, s.world, accel.Host(s.own(f)), accel.Host(s.own(g)))
}

// total returns the sum over the whole grid, which does not depend on that either.
func (s strip) total(ctx context.Context, f field) (float64, error) {
	return collective.ExactSum(ctx, s.world, accel.Host(s.own(f)))
}
