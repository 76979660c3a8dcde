package acceltest

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/reduce"
)

const (
	// several stands for a number of kernels that is more than one.
	several = -1
	// maxStaging is what package accel promises that one stream holds at most.
	maxStaging = 20 << 20
)

// expectMoved checks exactly what work adds to the counters of d, apart from StagingHeld.
func (r *fixture) expectMoved(what string, d *accel.Device, want accel.Stats, work func()) {
	r.Helper()
	before := d.Stats()
	work()
	after := d.Stats()
	got := accel.Stats{
		ToDevice: after.ToDevice - before.ToDevice, ToHost: after.ToHost - before.ToHost,
		WithinDevice: after.WithinDevice - before.WithinDevice,
		Staged:       after.Staged - before.Staged, Kernels: after.Kernels - before.Kernels,
	}
	if got.Kernels > 1 {
		got.Kernels = several
	}
	if got != want {
		r.Errorf("%s: %v counted %+v, want %+v", what, d, got, want)
	}
}

func testCounters(r *fixture) {
	const n = pipelinedSize
	var operands [3]map[place]accel.Buffer[byte]
	for i := range operands {
		operands[i] = map[place]accel.Buffer[byte]{}
		for _, p := range []place{host, pinned, device} {
			operands[i][p] = alloc[byte](r, p, n)
		}
	}
	for _, f := range forms {
		for _, c := range []struct {
			dst, src place
			want     accel.Stats
		}{
			{device, pinned, accel.Stats{ToDevice: n}},
			{device, host, accel.Stats{ToDevice: n, Staged: n}},
			{pinned, device, accel.Stats{ToHost: n}},
			{host, device, accel.Stats{ToHost: n, Staged: n}},
			{device, device, accel.Stats{WithinDevice: n}},
			{pinned, host, accel.Stats{}},
			{pinned, pinned, accel.Stats{}},
		} {
			r.expectMoved(fmt.Sprintf("a %v copy from %v to %v", f, c.src, c.dst), r.device, c.want, func() {
				copyIn(r, f, operands[0][c.dst], operands[1][c.src])
			})
		}

		x := operands[0][device]
		for by, copies := range map[int]int64{0: 0, 1: 2, n / 3: 1} {
			r.expectMoved(fmt.Sprintf("a %v move by %d", f, by), r.device, accel.Stats{WithinDevice: copies * int64(n-by)}, func() {
				copyIn(r, f, x.Slice(by, n), x.Slice(0, n-by))
			})
		}
		r.expectMoved("a fill", r.device, accel.Stats{}, func() { fillIn(r, f, x, 1) })

		for _, c := range []struct {
			mode      string
			dst, a, b place
			want      accel.Stats
		}{
			{settings.Device, device, device, device, accel.Stats{Kernels: 1}},
			{settings.Device, device, pinned, device, accel.Stats{ToDevice: n, Kernels: 1}},
			{settings.Device, pinned, device, device, accel.Stats{ToHost: n, Kernels: 1}},
			{settings.Device, device, host, device, accel.Stats{ToDevice: n, Staged: n, Kernels: several}},
			{settings.Device, host, device, device, accel.Stats{ToHost: n, Staged: n, Kernels: several}},
			{settings.Device, host, host, pinned, accel.Stats{ToDevice: 2 * n, ToHost: n, Staged: 2 * n, Kernels: several}},
			{settings.Host, device, device, device, accel.Stats{ToHost: 2 * n, ToDevice: n}},
			{settings.Host, device, host, pinned, accel.Stats{ToDevice: n}},
			{settings.Host, host, device, pinned, accel.Stats{ToHost: n}},
			{settings.Host, pinned, host, pinned, accel.Stats{}},
		} {
			r.setPolicy(c.mode)
			r.expectMoved(fmt.Sprintf("%v, %s: %v = %v + %v", f, c.mode, c.dst, c.a, c.b), r.device, c.want, func() {
				reduceIn(r, f, reduce.Sum, operands[0][c.dst], operands[1][c.a], operands[2][c.b])
			})
		}
	}
}

func testBoundedStaging(r *fixture) {
	const size = 2*maxStaging + 1
	values := noise(size, 14)
	x, got := alloc[byte](r, device, size), alloc[byte](r, host, size)
	start := r.device.Stats().StagingHeld
	for n := 1 << 10; n < size; n *= 3 {
		r.must(accel.CopyAsync(r.stream, x.Slice(0, n), got.Slice(0, n)))
	}
	r.must(accel.CopyAsync(r.stream, x, accel.Host(values)))
	for _, mode := range []string{settings.Host, settings.Device} {
		r.setPolicy(mode)
		r.must(accel.ReduceAsync(r.stream, reduce.Sum, x, x, accel.Host(values)))
	}
	r.must(accel.CopyAsync(r.stream, got, x))
	r.sync()
	if held := r.device.Stats().StagingHeld - start; held <= 0 || held > maxStaging {
		r.Errorf("the stream holds %d bytes for staging, want at most %d", held, maxStaging)
	}
	r.must(r.stream.Close())
	if held := r.device.Stats().StagingHeld - start; held != 0 {
		r.Errorf("%d bytes are still held after the stream has closed", held)
	}
	expect(r, "the result", got, sumOf(r, values, values, values))
}

// testStagesOverlap looks at the counters from inside the host's arithmetic.
func testStagesOverlap(r *fixture) {
	const size = 12 << 20
	x, y := alloc[byte](r, device, size), alloc[byte](r, device, size)
	start := r.device.Stats()
	var folded int64
	var first accel.Stats
	var both bool
	watch := reduce.Func("watch", func(dst, _, _ []byte) {
		now := r.device.Stats()
		if folded == 0 {
			first = now
		}
		folded += int64(len(dst))
		down, up := now.ToHost-start.ToHost, now.ToDevice-start.ToDevice
		both = both || up > 0 && down < 2*size
	})
	r.must(accel.Reduce(watch, x, x, y))
	if down := first.ToHost - start.ToHost; down >= 2*size || folded != size {
		r.Errorf("arithmetic began after %d of %d bytes were queued for the host, and covered %d of %d", down, 2*size, folded, size)
	}
	if !both {
		r.Error("no result went to the device while sources were still to come")
	}
}
