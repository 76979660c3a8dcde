package shmem

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/limits/limitstest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectToSay(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got the error %v, want one that says %q", err, words)
	}
}

// buffer allocates memory, and returns a function that frees it.
func buffer(t *testing.T, s *Segment, size int) (b []byte, e Extent, free func()) {
	t.Helper()
	b, e, err := s.Alloc(size)
	check(t, err)
	return b, e, func() { check(t, s.Free(b, e)) }
}

// use maps an extent for a moment, and returns the cache's entry for it.
func use(t *testing.T, s *Segment, e Extent) *mapping {
	t.Helper()
	m := s.NewMappings()
	defer m.Close()
	must(m.Map(e))(t)
	return m.held[0]
}

func TestOnlyTheMappingsOfFreedBuffersAreDropped(t *testing.T) {
	a, b := twoRanks(t)
	_, lasting, free := buffer(t, a, 1)
	defer free()
	first := use(t, b, lasting)
	for pages := range 2 * freeLogSize {
		_, e, free := buffer(t, a, (1+pages)*os.Getpagesize())
		use(t, b, e)
		if len(b.cache.mappings) != 2 || use(t, b, lasting) != first {
			t.Fatalf("after %d buffers there are %d mappings, or the lasting one was made again", pages, len(b.cache.mappings))
		}
		free()
	}
}

func TestAFreeIsNoticedAfterTheLogHasWrappedAround(t *testing.T) {
	a, b := twoRanks(t)
	_, e, free := buffer(t, a, 1)
	use(t, b, e)
	free()
	_, _, free = buffer(t, a, 1) // keeps the later buffers at another offset
	defer free()
	for range 2 * freeLogSize {
		_, _, free := buffer(t, a, 1)
		free()
	}
	b.cache.sweep()
	if len(b.cache.mappings) != 0 {
		t.Error("the mapping is still there")
	}
}

func TestAMappingStaysUntilItsUserTrims(t *testing.T) {
	a, b := twoRanks(t)
	_, e, free := buffer(t, a, 1)
	m := b.NewMappings()
	bytes := must(m.Map(e))(t)
	free()
	use(t, b, e)
	b.cache.dropIdle()
	if bytes[0] != 0 || len(b.cache.mappings) != 1 {
		t.Fatal("a mapping in use was dropped")
	}
	m.Trim()
	if len(b.cache.mappings) != 0 {
		t.Error("the mapping of a freed buffer outlived its user")
	}
}

func TestMappingsAreBoundedAndEndWithTheirOwner(t *testing.T) {
	a, b := twoRanks(t)
	for i := range int64(maxMappings + 2) {
		use(t, b, Extent{allocRange(0).Offset + wholePages(1)*i, wholePages(1)})
	}
	if n := len(b.cache.mappings); n == 0 || n > maxMappings {
		t.Errorf("there are %d mappings", n)
	}
	check(t, a.Close())
	b.cache.sweep()
	if n := len(b.cache.mappings); n != 0 {
		t.Errorf("%d mappings outlived their owner", n)
	}
}

func TestMapRefusesWhatIsNoBuffer(t *testing.T) {
	_, b := twoRanks(t)
	for _, e := range []Extent{{}, {headersAt, 4096}, {allocRange(2).Offset, 4096}, {allocRange(0).Offset, 2 * rangeSize}} {
		_, err := b.NewMappings().Map(e)
		expectToSay(t, err, "outside")
	}
	check(t, b.Close())
	if _, err := b.NewMappings().Map(Extent{allocRange(0).Offset, 4096}); !errors.Is(err, os.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestAFullAddressSpaceDropsIdleMappingsAndIsNamed(t *testing.T) {
	const size = 64 << 30 // far more than the runtime maps meanwhile
	_, b := twoRanks(t)
	var pages uint64
	must(fmt.Sscan(string(must(os.ReadFile("/proc/self/statm"))(t)), &pages))(t)
	limitstest.Lower(t, unix.RLIMIT_AS, pages*uint64(os.Getpagesize())+size*3/2)

	first, second := Extent{allocRange(0).Offset, size}, Extent{allocRange(0).Offset + size, size}
	use(t, b, first)
	m := b.NewMappings()
	defer m.Close()
	must(m.Map(second))(t)
	_, err := m.Map(first)
	expectToSay(t, err, "(ulimit -v)")
	_, err = b.Board(WorldBoardAt, 2, 1, size/4)
	expectToSay(t, err, "(ulimit -v)")
}
