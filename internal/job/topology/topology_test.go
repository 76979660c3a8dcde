package topology

import (
	"testing"

	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/shmem"
)

// Ranks 2 and 5 are neighbours, and have the local ranks 0 and 2. Rank 3 is on their host too.
const low, apart, high, remote = 2, 3, 5, 0

func neighbours(t *testing.T) (a, b *Topology) {
	segments := linktest.Segments(t, 3)
	local, labels := []int{low, apart, high}, []int{0, 1, low, apart, 4, low}
	a = &Topology{Rank: low, Size: len(labels), Local: local, Labels: labels, Segment: segments[0]}
	b = &Topology{Rank: high, Size: len(labels), Local: local, Labels: labels, Segment: segments[2]}
	return a, b
}

func TestOnlyNeighboursSeeTheLeasesOfARank(t *testing.T) {
	a, b := neighbours(t)
	b.Leases(high)[0].Open(7)
	if !a.Leases(high)[0].Valid(7) || a.Leases(low)[0].Valid(7) {
		t.Error("the lease is missing from its owner's table, or is in another")
	}
	if a.Leases(apart) != nil || a.Leases(remote) != nil {
		t.Error("a rank that is no neighbour has leases")
	}
}

func TestARankWithoutASegmentHasOnlyItsOwnLeases(t *testing.T) {
	alone := &Topology{Rank: 1, Size: 2, Local: []int{0, 1}, Labels: []int{0, 1}}
	alone.Leases(1)[0].Open(7)
	if !alone.Leases(1)[0].Valid(7) || alone.Leases(0) != nil {
		t.Error("the rank has lost its lease, or sees those of another")
	}
}

// life is what a rank can tell of a neighbour.
type life struct{ alive, closed, reclaimed bool }

func expectLife(t *testing.T, from *Topology, rank int, want life) {
	t.Helper()
	if got := (life{from.Alive(rank), from.Closed(rank), from.Reclaimed(rank)}); got != want {
		t.Errorf("rank %d is %+v, want %+v", rank, got, want)
	}
}

func TestANeighbourThatHasClosedIsNotReclaimed(t *testing.T) {
	a, b := neighbours(t)
	expectLife(t, a, high, life{alive: true})
	if err := b.Segment.Close(); err != nil {
		t.Fatal(err)
	}
	if err := a.Segment.Reclaim(2); err != nil {
		t.Fatal(err)
	}
	expectLife(t, a, high, life{closed: true})
}

// A rank that never opens the segment looks like one that has died.
func TestANeighbourThatHasDiedIsReclaimed(t *testing.T) {
	if shmem.Locality() == "" {
		t.Skip("needs shared memory")
	}
	file, err := shmem.Create(2)
	if err != nil {
		t.Fatal(err)
	}
	segment, err := shmem.Open(file, 0, 2, shmem.WorldSlotSize)
	if err != nil {
		t.Fatal(err)
	}
	defer segment.Close()
	a := &Topology{Rank: 1, Size: 3, Local: []int{1, 2}, Labels: []int{0, 1, 1}, Segment: segment}
	expectLife(t, a, 2, life{})
	if err := segment.Reclaim(1); err != nil {
		t.Fatal(err)
	}
	expectLife(t, a, 2, life{reclaimed: true})
	if a.Reclaimed(1) {
		t.Error("the surviving rank has been reclaimed")
	}
}
