package offload

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
)

const arenaSize = 16 * testSize

// arena is device memory that is there to be wrapped.
type arena struct {
	addr driver.Addr
	free func() error // as its owner does
}

// foreignArena allocates behind the engine's back, as another library does.
func foreignArena(t *testing.T, _ *Device, f *fakeDevice) arena {
	t.Helper()
	mem, err := f.Alloc(driver.DeviceMemory, arenaSize)
	check(t, err)
	return arena{mem.Addr, func() error { return f.Release(mem) }}
}

func ownArena(t *testing.T, d *Device, _ *fakeDevice) arena {
	t.Helper()
	v, err := d.Alloc(driver.DeviceMemory, arenaSize)
	check(t, err)
	return arena{v.Addr(), func() error { return Free(v) }}
}

func pooledArena(t *testing.T, d *Device, _ *fakeDevice) arena {
	t.Helper()
	v := allocPooled(t, newStream(t, d), arenaSize)
	return arena{v.Addr(), func() error { return errors.Join(Free(v), d.TrimPool(0)) }}
}

var arenas = map[string]func(*testing.T, *Device, *fakeDevice) arena{"foreign": foreignArena, "own": ownArena, "pooled": pooledArena}

func (a arena) wrap(t *testing.T, d *Device, index int) View {
	t.Helper()
	v, err := d.Wrap(a.addr+driver.Addr(index*testSize), testSize)
	check(t, err)
	return v
}

func TestAllWrapsOfAnArenaShareOneMapping(t *testing.T) {
	for name, newArena := range arenas {
		t.Run(name, func(t *testing.T) {
			d, f := openFake(t, 0)
			a, n := newArena(t, d, f), newNeighbour(t)
			var wraps []View
			var base driver.Addr
			wrapAll := func() {
				for i := range arenaSize / testSize {
					wraps = append(wraps, a.wrap(t, d, i))
					mapped := n.use(t, wraps[len(wraps)-1])
					if len(wraps) == 1 {
						base = mapped.Addr()
					}
					if got := int(mapped.Addr() - base); got != i*testSize {
						t.Errorf("wrap %d is mapped at offset %d", i, got)
					}
				}
			}
			f.expectCalls(t, "the owner", driverCalls{export: 1}, func() {
				n.fake.expectCalls(t, "the neighbour", driverCalls{imports: 1}, func() {
					wrapAll()
					for _, v := range wraps[1:] {
						check(t, Free(v))
					}
					wraps = wraps[:1]
					wrapAll()
				})
			})
			for _, v := range wraps {
				check(t, Free(v))
			}
			check(t, a.free())
			eventually(t, "the arena is unmapped", func() bool { return !n.fake.has(base) })
		})
	}
}

func TestWrapsOfTheEnginesMemoryLeaveItsMappingOpen(t *testing.T) {
	d, f := openFake(t, 0)
	x, n := allocOn(t, d, driver.DeviceMemory), newNeighbour(t)
	n.use(t, x)
	f.expectCalls(t, "the owner", driverCalls{}, func() {
		n.fake.expectCalls(t, "the neighbour", driverCalls{}, func() {
			for range 2 {
				v := arena{addr: x.Addr()}.wrap(t, d, 0)
				n.use(t, v)
				check(t, Free(v))
			}
		})
	})
}

func TestOnlyTheLastFreeOfAWrapWaitsForASlowImporter(t *testing.T) {
	for _, name := range []string{"Free", "Stream.Free"} {
		t.Run(name, func(t *testing.T) {
			d, f := openFake(t, 0)
			a, n, s, free := foreignArena(t, d, f), newNeighbour(t), newStream(t, d), Free
			if name != "Free" {
				free = func(v View) error { return errors.Join(s.Free(v), s.Sync(t.Context())) }
			}
			first, last := a.wrap(t, d, 0), a.wrap(t, d, 1)
			mapped := n.use(t, first)
			finish := keepBusy(t, newStream(t, n.device))
			expectReturns(t, "the first Free", func() error { return free(first) })
			if recalls := n.recalls.Load(); recalls != 0 {
				t.Errorf("the arena was recalled %d times while a wrap of it lived", recalls)
			}
			expectWaits(t, "the last Free", finish, func() error { return free(last) })
			if n.fake.has(mapped.Addr()) {
				t.Error("the arena is still mapped after the last Free")
			}
			check(t, a.free())
		})
	}
}

func TestFreeDoesNotWaitForAnImporterInACollective(t *testing.T) {
	for name, newArena := range arenas {
		t.Run(name, func(t *testing.T) {
			d, f := openFake(t, 0)
			a, n := newArena(t, d, f), newNeighbour(t)
			v := a.wrap(t, d, 0)
			mapped := n.use(t, v)
			finish := holdByCollective(t, newStream(t, n.device))
			expectReturns(t, "freeing the wrap and the arena", func() error { return errors.Join(Free(v), a.free()) })
			if name != "foreign" && !f.has(a.addr) {
				t.Error("the engine has released memory that is still mapped")
			}
			finish()
			eventually(t, "the arena is unmapped and released", func() bool {
				return !n.fake.has(mapped.Addr()) && n.imports.Len() == 0 && !f.has(a.addr)
			})
		})
	}
}

// The owner of another library's memory, or of a block of the pool, could not know of the request.
func TestFreeOfAHeldWrapWaitsForTheRequest(t *testing.T) {
	for _, name := range []string{"foreign", "pooled"} {
		t.Run(name, func(t *testing.T) {
			d, f := openFake(t, 0)
			a := arenas[name](t, d, f)
			v := a.wrap(t, d, 0)
			check(t, v.Hold())
			expectWaits(t, "Free", v.Drop, func() error { return Free(v) })
			check(t, a.free())
		})
	}
}

func TestAHeldWrapKeepsTheEnginesAllocation(t *testing.T) {
	d, f := openFake(t, 0)
	a := ownArena(t, d, f)
	v := a.wrap(t, d, 0)
	check(t, v.Hold())
	expectReturns(t, "freeing the wrap and the arena", func() error { return errors.Join(Free(v), a.free()) })
	if !f.has(a.addr) {
		t.Error("the memory was released while a request held it")
	}
	v.Drop()
	eventually(t, "the memory is released", func() bool { return !f.has(a.addr) })
}

func TestAReusedAddressGetsANewID(t *testing.T) {
	d, f := openFake(t, 0)
	n, ids := newNeighbour(t), map[uint64]bool{}
	var first driver.Addr
	for i, name := range []string{"foreign", "foreign", "own", "own", "foreign", "pooled", "foreign"} {
		a := arenas[name](t, d, f)
		if i == 0 {
			first = a.addr
		}
		v := a.wrap(t, d, 0)
		id := n.export(t, v).ID
		if a.addr != first || ids[id] {
			t.Fatalf("arena %d, which is %s, is at %#x and not %#x, or has the old ID %d", i, name, a.addr, first, id)
		}
		ids[id] = true
		n.use(t, v)
		check(t, errors.Join(Free(v), a.free()))
		if _, ok := Export(v, n); ok {
			t.Errorf("arena %d is exported after it was freed", i)
		}
		eventually(t, "the arena is released", func() bool { return !f.has(a.addr) })
	}
}

func TestWrapsThatComeAndGoConcurrentlyLeaveNoMapping(t *testing.T) {
	d, f := openFake(t, 0)
	a, n := foreignArena(t, d, f), newNeighbour(t)
	cycle := func() error {
		v, err := d.Wrap(a.addr, testSize)
		if err != nil {
			return err
		}
		ref, _ := Export(v, n)
		loan, err := n.imports.Borrow(n.device, n.offer(ref, testSize))
		loan.Return()
		return errors.Join(err, Free(v))
	}
	var wrappers sync.WaitGroup
	for range 4 {
		wrappers.Go(func() {
			for range 200 {
				if err := cycle(); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	wrappers.Wait()
	n.expectMappings(t, "after the last Free", 0)
	check(t, a.free())
}

func TestClosingADeviceRecallsWhatIsWrapped(t *testing.T) {
	d, f := openFake(t, 0)
	n, foreign := newNeighbour(t), foreignArena(t, d, f)
	for _, a := range []arena{foreign, ownArena(t, d, f), pooledArena(t, d, f)} {
		n.use(t, a.wrap(t, d, 0))
	}
	n.expectMappings(t, "before Close", 3)
	check(t, foreign.free()) // this is too early, but the fake driver would report it as a leak
	check(t, d.Close())
	n.expectMappings(t, "after Close", 0)
}

func TestAnEmptyWrapNeedsNoMemory(t *testing.T) {
	d, _ := openFake(t, 0)
	for _, addr := range []driver.Addr{0, 4096} {
		v, err := d.Wrap(addr, 0)
		check(t, err)
		if _, exported := Export(v, nil); exported || v.Size() != 0 || v.Device() != d {
			t.Errorf("an empty wrap at %#x has %d bytes on %v, or is exported", addr, v.Size(), v.Device())
		}
		check(t, Free(v))
	}
}

func TestAWrapOfPoolMemoryStaysWithinItsBuffer(t *testing.T) {
	const size = 100
	d, _ := openFake(t, 0)
	s := newStream(t, d)
	freed, v := allocPooled(t, s, size), allocPooled(t, s, size)
	allocPooled(t, s, size)
	check(t, s.Free(freed))
	whole, err := d.Wrap(v.Addr()+1, size-1)
	check(t, errors.Join(err, Free(whole)))
	for what, r := range map[string]struct {
		addr driver.Addr
		size int
	}{"one byte too long": {v.Addr() + 1, size}, "just behind it": {v.Addr() + size, 1}, "a freed buffer": {freed.Addr(), 1}} {
		if _, err := d.Wrap(r.addr, r.size); err == nil || !strings.Contains(err.Error(), "run past") {
			t.Errorf("%s: got %v", what, err)
		}
	}
}

// lineWriter sends each line of a log to a channel.
type lineWriter chan string

func (w lineWriter) Write(line []byte) (int, error) {
	w <- string(line)
	return len(line), nil
}

func TestAFreeThatWaitsLongForARequestSaysSo(t *testing.T) {
	defer func(usual time.Duration) { freeStall = usual }(freeStall)
	freeStall = time.Millisecond
	lines := make(lineWriter, 1)
	SetProcessPolicy(NewPolicy(settings.Auto, slog.New(slog.NewTextHandler(lines, nil))))
	defer SetProcessPolicy(nil)
	d, f := openFake(t, 0)
	a := foreignArena(t, d, f)
	v := a.wrap(t, d, 0)
	check(t, v.Hold())
	result := start(func() error { return Free(v) })
	eventually(t, "Free logs a warning", func() bool { return len(lines) > 0 })
	v.Drop()
	check(t, errors.Join(await(t, "Free", result), a.free()))
	if line := <-lines; !strings.Contains(line, "waits for a request") {
		t.Errorf("the log has %q", line)
	}
}
