package collector

import (
	"cmp"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/meter/tracing"
)

const (
	// maxPoints bounds the offsets that are kept of one clock. Every other one is dropped when there are more.
	maxPoints = 1024
	// Offsets that are measured within pointsApart of each other, as by the ranks of one host during Init, count as one.
	pointsApart = int64(time.Second)
)

// clock converts the times of one host to the collector's. The zero value is the collector's own.
type clock struct {
	points []point // in ascending order
	latest tracing.Bounds
	width  int64 // of the closest bounds that there have been
}

// point is a clock's offset at one of its times.
type point struct{ at, offset int64 }

// adjust takes bounds that have been measured at one of the clock's times.
//
// While ranks compute, a ping can take many milliseconds in one direction. So bounds that are much wider than the closest
// ones only move the offset as far as they must.
func (c *clock) adjust(at int64, b tracing.Bounds) {
	n := len(c.points)
	if n > 0 && at-c.points[n-1].at < pointsApart {
		b = tracing.Bounds{Least: max(b.Least, c.latest.Least), Most: min(b.Most, c.latest.Most)}
		at, c.points = c.points[n-1].at, c.points[:n-1]
	}
	width := max(b.Most-b.Least, 0)
	if len(c.points) == 0 || width < c.width {
		c.width = width
	}
	offset := b.Least + (b.Most-b.Least)/2
	if width > 2*c.width {
		offset = min(max(c.current(), b.Least+c.width/2), b.Most-c.width/2)
	}
	if len(c.points) == maxPoints {
		for i := range maxPoints / 2 {
			c.points[i] = c.points[2*i]
		}
		c.points = c.points[:maxPoints/2]
	}
	c.points, c.latest = append(c.points, point{at, offset}), b
}

// current returns the latest offset.
func (c *clock) current() int64 {
	if len(c.points) == 0 {
		return 0
	}
	return c.points[len(c.points)-1].offset
}

// uncertainty returns how far an offset may be from the true one, at the time when it is measured.
func (c *clock) uncertainty() int64 { return c.width / 2 }

// convert returns the collector's time. Between two points the offset changes evenly, so the order of times stays.
func (c *clock) convert(t int64) int64 {
	next, _ := slices.BinarySearchFunc(c.points, t, func(p point, t int64) int { return cmp.Compare(p.at, t) })
	switch next {
	case len(c.points):
		return t + c.current()
	case 0:
		return t + c.points[0].offset
	}
	a, b := c.points[next-1], c.points[next]
	return t + a.offset + int64(float64(b.offset-a.offset)*float64(t-a.at)/float64(b.at-a.at))
}
