package cuda

import (
	"bytes"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/race"
)

// If a call waited for the blocked stream, only the watchdog could let it go.
func TestNoCallWaitsForAHeldStream(t *testing.T) {
	r := newFixture(t)
	const size = 4096
	var blocks []driver.Addr
	for _, kind := range []driver.Kind{driver.DeviceMemory, driver.PinnedMemory, driver.ManagedMemory} {
		blocks = append(blocks, r.alloc(kind, 2*size).Addr)
	}
	flag := r.alloc(driver.PinnedMemory, 4)
	word := (*atomic.Uint32)(flag.Host)
	word.Store(0)
	r.must(r.device.LoadBuiltIn())
	r.must(r.stream.Await(flag.Addr, 1))
	defer word.Store(1)
	defer time.AfterFunc(10*time.Second, func() { word.Store(1) }).Stop()
	queued := func(what string, err error) {
		t.Helper()
		r.must(err)
		if word.Load() != 0 {
			t.Fatalf("%s waited for the stream", what)
		}
	}

	for _, k := range fold.Builtins() {
		queued("the first use of a kernel", r.stream.Fold(k, fold.Pass{Ranks: 1}, blocks[:1], blocks[:1], 1))
	}
	avg := kernel(t, fold.Float16, fold.Avg)
	queued("the first scan", r.stream.Scan(avg, blocks[:1], blocks[:1], 1))
	queued("the first fold of parts", r.stream.FoldParts(avg, blocks[:1], blocks[:1], []driver.Part{{Count: 1}}))
	for _, dsts := range []int{1, 3 * smallMoves} {
		operands := make([]driver.Addr, 1+dsts)
		for i := range operands {
			operands[i] = blocks[0] + driver.Addr(i)
		}
		queued("the first move", r.stream.Move([]driver.Move{{Size: 1, Srcs: 1, Dsts: dsts}}, operands))
	}
	many := slices.Repeat(blocks[:1], 3*maxOperands)
	queued("a fold with temporaries", r.stream.Fold(kernel(t, fold.Int8, fold.Sum), fold.Pass{}, many, many, size))
	for _, src := range blocks {
		for _, width := range []int{4, 2, 1} {
			queued("Fill", r.stream.Fill(src, 7, width, size/width))
		}
		for _, dst := range blocks {
			queued("Copy", r.stream.Copy(dst+size, src, size))
		}
	}
	if done, err := r.stream.Done(); done || err != nil {
		t.Errorf("Done while blocked: %v, %v", done, err)
	}
	word.Store(1)
	for _, b := range blocks {
		if got := r.download(b, 2*size); bytes.Count(got, []byte{7}) != len(got) {
			t.Errorf("the allocation at %#x does not hold what was filled and copied", b)
		}
	}
}

func TestHotCallsDoNotAllocate(t *testing.T) {
	r := newFixture(t)
	if race.Enabled {
		t.Skip("under the race detector sync.Pool drops what it is given")
	}
	x, host := r.alloc(driver.DeviceMemory, 256).Addr, r.alloc(driver.PinnedMemory, 256).Addr
	event, err := r.device.NewEvent()
	r.must(err)
	defer event.Close()
	k, operands := kernel(t, fold.Float32, fold.Sum), slices.Repeat([]driver.Addr{x}, 2*maxOperands)
	moves, parts := []driver.Move{{Size: 64, Srcs: 1, Dsts: 1}}, []driver.Part{{Count: 16}}
	allocs := testing.AllocsPerRun(100, func() {
		r.must(r.stream.Signal(host, 1))
		r.must(r.stream.Await(host, 1))
		r.must(r.stream.Copy(x, host, 64))
		r.must(r.stream.Copy(host+64, host, 64))
		r.must(r.stream.Fold(k, fold.Pass{}, operands[:1], operands[:2], 16))
		r.must(r.stream.Fold(k, fold.Pass{}, operands, operands, 16))
		r.must(r.stream.Move(moves, operands[:2]))
		r.stream.Notice()
		r.must(r.stream.FoldParts(k, operands[:1], operands[:3], parts))
		r.must(r.stream.Scan(k, operands[:1], operands[:1], 16))
		r.must(r.stream.Record(event))
		r.must(r.stream.Wait(event))
		_, err := event.Done()
		r.must(err)
		r.wait()
	})
	if allocs != 0 {
		t.Errorf("%v allocations a round", allocs)
	}
}

func TestCallsLeaveNoContextCurrent(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	newFixture(t).wait()
	if err := run(noContext, cuCtxSynchronize); err == nil || err.Error() != "cuCtxSynchronize: CUDA_ERROR_INVALID_CONTEXT" {
		t.Errorf("synchronising the thread's own context: %v, want that there is none", err)
	}
}
