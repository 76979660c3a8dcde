package memspace

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/sys/numa/numatest"
	"github.com/gompirun/gompi/reduce"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func newPool(t *testing.T, s Space, o Options) *Pool {
	p := must(NewPool(s, o))
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

// anyPool is for tests that do not look at where pages are.
func anyPool(t *testing.T) *Pool {
	pretend(t, numatest.NoNUMA())
	return newPool(t, must(Host()), Options{})
}

func TestUsageAndReuse(t *testing.T) {
	p, page := anyPool(t), os.Getpagesize()
	expect := func(what string, buffers int, used, peak, reserved int64) {
		t.Helper()
		got, size := p.Usage(), int64(page)
		if want := (Usage{buffers, used * size, peak * size, reserved * size, got.Unplaced}); got != want {
			t.Errorf("%s: got %+v, want %+v", what, got, want)
		}
	}
	a, b := must(Alloc[byte](p, 1)), must(Alloc[int32](p, page))
	expect("two buffers", 2, 5, 5, 5)
	address := &a.Elems()[0]
	*address = 7 // a new mapping may get the same address, but would hold zeros
	check(t, errors.Join(a.Free(), b.Free()))
	expect("both freed", 0, 0, 5, 5)
	if a = must(Alloc[byte](p, page)); &a.Elems()[0] != address || *address != 7 || a.Len() != page {
		t.Error("a freed page is not used again")
	}
	b = must(Alloc[int32](p, page/2))
	expect("a new size", 2, 3, 5, 3)
	check(t, errors.Join(b.Free(), p.Trim()))
	expect("trimmed", 1, 1, 5, 1)
	check(t, p.Close())
	a.Elems()[page-1] = 1
	check(t, a.Free())
	expect("freed after Close", 0, 0, 5, 0)
}

func TestBuffersAreOrdinary(t *testing.T) {
	p, d := anyPool(t), must(emu.Open(0))
	defer d.Close()
	x, y, s := must(Alloc[int32](p, 3)), must(accel.Alloc[int32](d, 3)), must(d.NewStream())
	check(t, errors.Join(accel.Fill(x, 7), accel.CopyAsync(s, y, x), accel.FreeAsync(s, x), s.Sync(t.Context())))
	z := must(Alloc[int32](p, 3))
	check(t, errors.Join(accel.Copy(z, y), accel.Reduce(reduce.Sum, z, z, z)))
	if !slices.Equal(z.Elems(), []int32{14, 14, 14}) || z.Kind() != accel.HostMemory {
		t.Errorf("got %v in %v memory", z.Elems(), z.Kind())
	}
	if _, err := Locate(y); err == nil || !strings.Contains(err.Error(), "device memory") {
		t.Errorf("locating device memory: %v", err)
	}
	if z.Slice(0, 2).Free() == nil || z.Free() != nil || !errors.Is(z.Free(), accel.ErrFreed) || z.Elems() != nil {
		t.Error("a buffer must be freed whole, and once")
	}
	if _, err := Locate(z); !errors.Is(err, accel.ErrFreed) {
		t.Errorf("locating a freed buffer: %v", err)
	}
	if empty := must(Alloc[int](p, 0)); empty.Len() != 0 || empty.Free() != nil {
		t.Error("an empty buffer does not work")
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestBadArguments(t *testing.T) {
	p, closed, host := anyPool(t), anyPool(t), must(Host())
	check(t, closed.Close())
	never := numatest.NoNUMA()
	numatest.Put(never, "sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]")
	pretend(t, never)
	for _, c := range []struct {
		err, is error
		says    string
	}{
		{errorOf(NewPool(Space{}, Options{})), ErrEmpty, "the space is empty"},
		{errorOf(NewPool(host, Options{Policy: 5})), nil, "Policy(5) is not one of Preferred, Strict"},
		{errorOf(NewPool(host, Options{HugePages: true})), ErrRefused, "set to never"},
		{errorOf(Alloc[int](p, -1)), nil, "-1 elements"},
		{errorOf(Alloc[*int](p, 1)), nil, "pointers"},
		{errorOf(Alloc[int](nil, 1)), nil, "not from NewPool"},
		{errorOf(Alloc[int](new(Pool), 1)), nil, "not from NewPool"},
		{errorOf(Alloc[int](closed, 1)), nil, "closed"},
		{errorOf(Alloc[byte](p, 1<<50)), accel.ErrOutOfMemory, "available on the host"},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.says) || c.is != nil && !errors.Is(c.err, c.is) {
			t.Errorf("got %v, want %q and %v", c.err, c.says, c.is)
		}
	}
	if got := p.Usage(); got != (Usage{}) {
		t.Errorf("refused calls left %+v", got)
	}
}

func TestGoroutinesShareAPool(t *testing.T) {
	p := anyPool(t)
	var users sync.WaitGroup
	for user := range 8 {
		users.Go(func() {
			for i := range 100 {
				b := must(Alloc[int](p, 1+i%3*1000))
				check(t, accel.Fill(b, user))
				if usage := p.Usage(); usage.Reserved > usage.Peak || slices.Min(b.Elems()) != slices.Max(b.Elems()) {
					t.Errorf("a buffer is shared, or %+v is beyond its peak", usage)
				}
				check(t, b.Free())
			}
		})
	}
	users.Wait()
	if usage := p.Usage(); usage.Buffers != 0 || usage.Used != 0 {
		t.Errorf("got %+v at the end", usage)
	}
}
