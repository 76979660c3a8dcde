package p2p

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
)

func TestABorrowedBufferIsNotKeptMappedOnceItIsFreed(t *testing.T) {
	j := newPair(t, neighbour)
	src := j.buffer(shared, content[:long])
	place, _ := src.Shared()
	mappings := func() int {
		maps, err := os.ReadFile("/proc/self/maps")
		check(t, err)
		return strings.Count(string(maps), fmt.Sprintf("-s %08x ", place.Offset))
	}
	j.finish(nil, j.send(0, src), j.recv(0, space(long)))
	if n := mappings(); n != 2 {
		t.Fatalf("the buffer is mapped %d times, want once by each rank", n)
	}
	check(t, offload.Free(src))
	_, _, err := j.topologies[1].Segment.Alloc(1) // which sweeps the receiver's cache of mappings
	check(t, err)
	if n := mappings(); n != 0 {
		t.Errorf("the buffer is still mapped %d times", n)
	}
}
