package acceltest

import (
	"fmt"
	"runtime"
	"time"
	"weak"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/reduce"
)

// origins returns every way to get n bytes that have to be freed.
func (r *fixture) origins(n int) map[string]func() (accel.Buffer[byte], error) {
	all := map[string]func() (accel.Buffer[byte], error){
		"Alloc":        func() (accel.Buffer[byte], error) { return accel.Alloc[byte](r.device, n) },
		"AllocPinned":  func() (accel.Buffer[byte], error) { return accel.AllocPinned[byte](r.device, n) },
		"AllocManaged": func() (accel.Buffer[byte], error) { return accel.AllocManaged[byte](r.device, n) },
		"AllocAsync":   func() (accel.Buffer[byte], error) { return accel.AllocAsync[byte](r.stream, n) },
		"Pin":          func() (accel.Buffer[byte], error) { return accel.Pin(r.device, make([]byte, n)) },
	}
	if !has(r.device, driver.Managed) {
		delete(all, "AllocManaged")
	}
	if !has(r.device, driver.Pinning) {
		delete(all, "Pin")
	}
	return all
}

func testFreed(r *fixture) {
	const n = 64 << 10
	live := allocWith(r, device, filled[byte](n, 1))
	for origin, get := range r.origins(n) {
		for _, f := range forms {
			b, err := get()
			r.must(err)
			part := b.Slice(1, n)
			r.expectError(origin+": freeing a slice", part.Free(), "whole")
			r.expectError(origin+": queuing the free of a slice", accel.FreeAsync(r.stream, b.Slice(0, 1)), "whole")
			if f == blocking {
				r.must(b.Free())
			} else {
				r.must(accel.FreeAsync(r.stream, b))
			}
			successor, err := get() // perhaps at the same address
			r.must(err)
			for call, err := range map[string]error{
				"Free":             b.Free(),
				"FreeAsync":        accel.FreeAsync(r.stream, b),
				"Copy from":        accel.Copy(live, b),
				"Copy to":          accel.Copy(b, live),
				"CopyAsync from":   accel.CopyAsync(r.stream, live, b),
				"CopyAsync to":     accel.CopyAsync(r.stream, b, live),
				"Fill of a slice":  accel.Fill(part, 0),
				"FillAsync":        accel.FillAsync(r.stream, b, 0),
				"Reduce from":      accel.Reduce(reduce.Sum, live, live, b),
				"ReduceAsync into": accel.ReduceAsync(r.stream, reduce.Sum, b, live),
			} {
				r.expectIs(fmt.Sprintf("%s, a %v free, then %s", origin, f, call), err, accel.ErrFreed)
			}
			if b.Elems() != nil || b.Addr() != 0 {
				r.Errorf("%s: a freed buffer has %d elements at %#x", origin, len(b.Elems()), b.Addr())
			}
			fillIn(r, queued, successor, 2)
			r.must(successor.Free())
		}
	}
	expect(r, "the other operand", live, filled[byte](n, 1))
	for range 2 {
		r.must(accel.Host(make([]byte, 1)).Free())
		r.must(accel.FreeAsync(r.stream, accel.Buffer[byte]{}))
	}
}

// testFreeWaits frees buffers that a blocked stream has yet to use.
func testFreeWaits(r *fixture) {
	const n = 64 << 10
	other := r.newStream(r.device)
	for origin, get := range r.origins(n) {
		for name, free := range map[string]func(accel.Buffer[byte]) error{
			"Free": accel.Buffer[byte].Free,
			"FreeAsync elsewhere": func(b accel.Buffer[byte]) error {
				if err := accel.FreeAsync(other, b); err != nil {
					return err
				}
				return other.Sync(r.Context())
			},
		} {
			b, err := get()
			r.must(err)
			got := alloc[byte](r, host, n)
			release := r.block(r.stream)
			r.must(accel.FillAsync(r.stream, b, 3))
			r.must(accel.CopyAsync(r.stream, got, b))
			r.expectWaits(origin+", "+name, release, func() error { return free(b) })
			r.sync()
			expect(r, origin+", "+name, got, filled[byte](n, 3))
		}
	}
}

// testGoMemory leaves the stream with the only references to its operands.
func testGoMemory(r *fixture) {
	const n = 256 << 10
	x, y := alloc[byte](r, device, n), alloc[byte](r, device, 16)
	release := r.block(r.stream)
	var operands []weak.Pointer[byte]
	dropped := func(seed byte) []byte {
		s := noise(n, seed)
		operands = append(operands, weak.Make(&s[0]))
		return s
	}
	kept := pin(r, r.device, dropped(9))
	r.must(accel.CopyAsync(r.stream, x, accel.Host(dropped(7))))
	r.must(accel.CopyAsync(r.stream, accel.Host(dropped(0)), x))
	add := reduce.Func("add", func(dst, a, b []byte) { _ = reduce.Apply(reduce.Sum, dst, a, b) })
	r.must(accel.ReduceAsync(r.stream, add, x, x, accel.Host(dropped(8)), kept))
	r.must(accel.FreeAsync(r.stream, kept))
	done := make(chan error)
	go func() { // an array that would be on a stack, which ends with its goroutine
		local := [16]byte{15: 6}
		done <- accel.CopyAsync(r.stream, y, accel.Host(local[:]))
	}()
	r.must(<-done)

	alive := func() (count int) {
		runtime.GC()
		for _, p := range operands {
			if p.Value() != nil {
				count++
			}
		}
		return count
	}
	for range 3 {
		if count := alive(); count != len(operands) {
			r.Errorf("%d of %d operands are alive before the stream has used them", count, len(operands))
		}
	}
	release()
	r.sync()
	expect(r, "the sum", x, sumOf(r, noise(n, 7), noise(n, 8), noise(n, 9)))
	expect(r, "a copy of a local array", y, []byte{15: 6})
	for deadline := time.Now().Add(timeout); alive() > 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("%d operands are kept alive after their work is done", alive())
		}
	}
}
