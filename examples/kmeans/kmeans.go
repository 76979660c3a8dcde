package main

import (
	"context"
	"errors"
	"image"
	"image/color"
	"math"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
	"github.com/gompirun/gompi/reduce"
)

// A colour is red, green, blue and alpha. The first three are multiplied by alpha, so
// that all transparent pixels are alike.
type colour [4]uint8

// colourAt returns a picture's i'th pixel, counting along the rows.
func colourAt(picture image.Image, i int) colour {
	b := picture.Bounds()
	red, green, blue, alpha := picture.At(b.Min.X+i%b.Dx(), b.Min.Y+i/b.Dx()).RGBA()
	return colour{uint8(red >> 8), uint8(green >> 8), uint8(blue >> 8), uint8(alpha >> 8)}
}

// distance is the square of the distance between two colours.
func distance(p, q colour) int32 {
	r, g, b, a := int32(p[0])-int32(q[0]), int32(p[1])-int32(q[1]), int32(p[2])-int32(q[2]), int32(p[3])-int32(q[3])
	return r*r + g*g + b*b + a*a
}

// A share holds the consecutive pixels that one rank works on.
type share struct {
	first  int // the place of pixels[0] in the picture
	pixels []colour
	labels []uint8 // each pixel's nearest centre
}

// The sums of a centre begin with the sum of each channel over its pixels.
const (
	pixelCount = len(colour{}) + iota
	squaredError
	sumsPerCentre
)

type result struct {
	picture  *image.Paletted // complete on rank 0 only
	rounds   int
	rmsError float64
	route    comm.Route // the route of the reduction of the sums
}

// quantise runs k-means. All ranks call it together.
func quantise(ctx context.Context, world *comm.Comm, t task) (r result, err error) {
	r.picture = image.NewPaletted(t.picture.Bounds(), nil)
	n := len(r.picture.Pix)
	lo, hi := program.Share(world, n)
	s := share{first: lo, pixels: make([]colour, hi-lo), labels: r.picture.Pix[lo:hi]}
	for i := range s.pixels {
		s.pixels[i] = colourAt(t.picture, lo+i)
	}
	centres, err := s.seed(ctx, world, t.picture, t.colours)
	if err != nil {
		return r, err
	}

	sums := make([]int64, len(centres)*sumsPerCentre)
	var onDevice accel.Buffer[int64]
	if t.device != nil {
		if onDevice, err = accel.Alloc[int64](t.device, len(sums)); err != nil {
			return r, err
		}
		defer func() { err = errors.Join(err, onDevice.Free()) }()
	}
	for {
		s.assign(centres, sums)
		if err := addUp(ctx, world, accel.Host(sums), onDevice); err != nil {
			return r, err
		}
		r.rounds++
		moved := means(centres, sums)
		if r.rounds == t.rounds || slices.Equal(moved, centres) {
			break
		}
		centres = moved
	}
	r.route = world.LastRoute()

	var squares int64
	for i, c := range centres {
		r.picture.Palette = append(r.picture.Palette, color.RGBA{R: c[0], G: c[1], B: c[2], A: c[3]})
		squares += sums[i*sumsPerCentre+squaredError]
	}
	r.rmsError = math.Sqrt(float64(squares) / float64(n))
	// A rank's labels are zero outside its share, so their sum is the whole picture.
	labels := accel.Host(r.picture.Pix)
	return r, collective.Reduce(ctx, world, labels, labels, reduce.Sum, 0)
}

// seed picks up to k centres: the middle pixel, and then again and again the pixel that
// is farthest from all centres so far. MaxLoc gives a tie to the first pixel, whichever
// rank holds it.
func (s *share) seed(ctx context.Context, world *comm.Comm, picture image.Image, k int) ([]colour, error) {
	size := picture.Bounds().Size()
	centres := []colour{colourAt(picture, size.Y/2*size.X+size.X/2)}
	nearest := slices.Repeat([]int32{math.MaxInt32}, len(s.pixels))
	for len(centres) < k {
		farthest := make([]reduce.Loc[int32], 1)
		for i, p := range s.pixels {
			nearest[i] = min(nearest[i], distance(p, centres[len(centres)-1]))
			if nearest[i] > farthest[0].Value {
				farthest[0] = reduce.Loc[int32]{Value: nearest[i], Index: int64(s.first + i)}
			}
		}
		if err := collective.Allreduce(ctx, world, accel.Host(farthest), accel.Host(farthest), reduce.MaxLoc); err != nil {
			return nil, err
		}
		if farthest[0].Value == 0 { // the picture has no more colours
			break
		}
		centres = append(centres, colourAt(picture, int(farthest[0].Index)))
	}
	return centres, nil
}

// assign labels each pixel with its nearest centre, and sets the sums of this share.
func (s *share) assign(centres []colour, sums []int64) {
	clear(sums)
	for i, p := range s.pixels {
		label, least := 0, int32(math.MaxInt32)
		for j, c := range centres {
			if d := distance(p, c); d < least {
				label, least = j, d
			}
		}
		s.labels[i] = uint8(label)
		own := sums[label*sumsPerCentre:]
		for channel, value := range p {
			own[channel] += int64(value)
		}
		own[pixelCount]++
		own[squaredError] += int64(least)
	}
}

// addUp replaces the sums with their totals over all ranks. If onDevice is not empty, the
// reduction runs on a copy there.
func addUp(ctx context.Context, world *comm.Comm, sums, onDevice accel.Buffer[int64]) error {
	if onDevice.Len() == 0 {
		return collective.Allreduce(ctx, world, sums, sums, reduce.Sum)
	}
	if err := accel.Copy(onDevice, sums); err != nil {
		return err
	}
	if err := collective.Allreduce(ctx, world, onDevice, onDevice, reduce.Sum); err != nil {
		return err
	}
	return accel.Copy(sums, onDevice)
}

// means returns each centre moved to the mean of its pixels. A centre without pixels does not
// move.
func means(centres []colour, sums []int64) []colour {
	moved := slices.Clone(centres)
	for i := range moved {
		own := sums[i*sumsPerCentre:]
		if n := own[pixelCount]; n > 0 {
			for channel := range moved[i] {
				moved[i][channel] = uint8((own[channel] + n/2) / n)
			}
		}
	}
	return moved
}
