package drivertest

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/strided"
)

func testCopyBoxes(r *fixture) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range r.scale(6, 30, 120) {
		shapes := make([]strided.Shape, []int{1, 2, driver.MaxBoxes}[round%3])
		for i := range shapes {
			shapes[i] = randomShape(random)
		}
		r.copyBoxes(fmt.Sprint("round ", round), shapes, random.IntN(2)*random.IntN(16))
	}
	side := r.scale(40, 300, 3000) // on hardware, each thread copies several units
	transpose := strided.Of(8, []int{side, side}, []int{side, 1}, []int{1, side})
	r.copyBoxes("a transpose beside a corner", []strided.Shape{{Row: 8}, transpose, {Row: 8}}, 0)

	tooManyAxes := strided.Shape{Row: 1, Axes: slices.Repeat([]strided.Axis{{Count: 2, Dst: 2}}, driver.MaxBoxAxes+1)}
	for name, boxes := range map[string][]driver.Box{"no boxes": nil, "an empty box": {{}}, "too many axes": {{Shape: tooManyAxes}}} {
		if r.stream.CopyBoxes(boxes) == nil {
			r.Errorf("a copy of %s has been accepted", name)
		}
	}
}

// randomShape returns a shape with gaps on both sides, whose source may repeat along an axis.
func randomShape(random *rand.Rand) strided.Shape {
	unit := 1 << random.IntN(5)
	s := strided.Shape{Row: unit * (1 + random.IntN(9))}
	for range random.IntN(driver.MaxBoxAxes + 1) {
		dstSpan, srcSpan := s.Spans()
		a := strided.Axis{Count: 2 + random.IntN(5), Dst: dstSpan + unit*random.IntN(3), Src: srcSpan + unit*random.IntN(3)}
		if random.IntN(8) == 0 {
			a.Src = 0
		}
		s.Axes = append(s.Axes, a)
	}
	return s
}

// copyBoxes copies boxes that lie one after the other, each at an offset from an aligned address. The last ends with its allocation.
func (r *fixture) copyBoxes(what string, shapes []strided.Shape, offset int) {
	parts := make([]strided.Part, len(shapes))
	dstSize, srcSize := 0, 0
	for i, s := range shapes {
		parts[i] = strided.Part{Dst: (dstSize+15)&^15 + offset, Src: (srcSize+15)&^15 + offset, Shape: s}
		dstSpan, srcSpan := s.Spans()
		dstSize, srcSize = parts[i].Dst+dstSpan, parts[i].Src+srcSpan
	}
	want, data := filled(dstSize, canary), noise(srcSize, 1)
	dst, src := r.allocWith(driver.DeviceMemory, want), r.allocWith(driver.DeviceMemory, data)
	boxes := make([]driver.Box, len(parts))
	for i, p := range parts {
		boxes[i] = driver.Box{Dst: at(dst, p.Dst), Src: at(src, p.Src), Shape: p.Shape}
		p.Copy(want[p.Dst:], data[p.Src:])
	}
	r.must(r.stream.CopyBoxes(boxes))
	clear(boxes) // the call has copied them
	r.expect(what, dst.Addr, want)
	r.expect(what+", the source", src.Addr, data)
}
