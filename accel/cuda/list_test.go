package cuda

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

func TestRowsCoverEachVectorInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		k := rapid.SampledFrom(slices.Concat(fold.Builtins(), fold.Derived())).Draw(t, "kernel")
		v := kernelplan.VariantOf(k, rapid.SampledFrom(foldtest.Passes(1)).Draw(t, "pass"))
		list := driver.List{Dsts: 1, Srcs: 1, Counts: rapid.SliceOfN(rapid.OneOf(rapid.IntRange(1, 40_000), rapid.IntRange(1, 1<<33)), 1, 4).Draw(t, "counts")}
		for i := range uint64(len(list.Counts)) {
			skew := rapid.Uint64Range(0, 3).Draw(t, "skew")
			list.Operands = append(list.Operands, driver.Addr((2*i+1)<<40+skew*uint64(min(v.DstSize, 8))), driver.Addr((2*i+2)<<40+skew*uint64(min(v.SrcSize, 8))))
		}
		words, rows, err := rowsOf(v, &list)
		if err != nil || len(words) != 5*rows || rows > 2*rowsWanted+len(list.Counts) {
			t.Fatalf("%d words in %d rows, or the error %v", len(words), rows, err)
		}
		lanes := uint64(kernelplan.VectorBytes / max(v.SrcSize, v.DstSize))
		for i, count := range list.Counts {
			for done := uint64(0); done != uint64(count*v.Scale); words = words[5:] {
				packets, loose, src, dst := words[1], words[2], driver.Addr(words[3]), driver.Addr(words[4])
				if dst != list.Operands[2*i]+driver.Addr(done)*driver.Addr(v.DstSize) || src != list.Operands[2*i+1]+driver.Addr(done)*driver.Addr(v.SrcSize) {
					t.Fatalf("after %d elements of vector %d comes the row %x", done, i, words[:5])
				}
				done += packets*lanes + loose
			}
		}
		if len(words) != 0 {
			t.Fatalf("%d words are left", len(words))
		}
	})
}

func TestAListKeepsItsTable(t *testing.T) {
	r := newFixture(t)
	d, k := r.device.(*device), kernel(t, fold.Uint8, fold.Sum)
	x, flag := r.operands(1, 4096)[0], r.alloc(driver.PinnedMemory, 4)
	foldList := func(count int) {
		r.must(r.stream.FoldList(k, fold.Pass{}, &driver.List{Dsts: 1, Srcs: 1, Counts: []int{count, 1}, Operands: []driver.Addr{x, x, x + 2048, x + 2048}}))
	}
	expect := func(when string, want int) {
		t.Helper()
		if got := len(d.tables.spare); got != want {
			t.Errorf("%s there are %d tables, want %d", when, got, want)
		}
	}
	r.must(d.LoadBuiltIn()) // or else loading the kernel would wait for the held stream
	word := (*atomic.Uint32)(flag.Host)
	word.Store(0)
	r.must(r.stream.Await(flag.Addr, 1))
	defer word.Store(1)
	defer time.AfterFunc(10*time.Second, func() { word.Store(1) }).Stop()
	for range 10 {
		foldList(1)
	}
	expect("with one list that is pending ten times", 1)
	for i := range keptTables + 2 {
		foldList(2 + i)
	}
	expect("with many that are pending", keptTables+3)
	if word.Swap(1) != 0 {
		t.Error("a call has waited for the held stream")
	}
	r.wait()
	foldList(1000)
	expect("with another, once they are idle", keptTables+3)
}

func TestThreadsThatWidenManySourcesTakeTwoPackets(t *testing.T) {
	const packets = 1 << 20
	narrow := kernel(t, fold.Float8E4M3, fold.Sum)
	wide, err := narrow.Wide()
	if err != nil {
		t.Fatal(err)
	}
	v := kernelplan.VariantOf(wide, fold.Pass{})
	got := []uint64{threadsFor(v, packets, 3), threadsFor(v, packets, 2), threadsFor(v, 1000, 3), threadsFor(kernelplan.VariantOf(narrow, fold.Pass{}), packets, 3)}
	if want := []uint64{packets / 2, packets, 1000, packets}; !slices.Equal(got, want) {
		t.Fatalf("the threads are %v, want %v", got, want)
	}
	r := newFixture(t)
	r.fold(r.alloc(driver.DeviceMemory, 80<<20), wide, fold.Pass{}, shape{sources: 3, destinations: 1, count: 4*packets + 3})
}
