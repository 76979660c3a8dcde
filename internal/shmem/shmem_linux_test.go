package shmem

import (
	"bytes"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// twoRanks returns two handles on one segment.
func twoRanks(t *testing.T) (a, b *Segment) {
	file := must(Create(2))(t)
	twin := os.NewFile(uintptr(must(unix.Dup(int(file.Fd())))(t)), "twin")
	a, b = must(Open(file, 0, 2, 4096))(t), must(Open(twin, 1, 2, 4096))(t)
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func TestARankIsAliveUntilClose(t *testing.T) {
	a, b := twoRanks(t)
	if !a.Alive(1) || !b.Alive(0) {
		t.Fatal("a rank is not alive")
	}
	b.Close()
	if a.Alive(1) || !a.Closed(1) || a.Closed(0) {
		t.Error("the wrong rank counts as alive or as closed after Close")
	}
}

func TestMappingsShowWhatIsThereNow(t *testing.T) {
	a, b := twoRanks(t)
	mappings := b.NewMappings()
	defer mappings.Close()
	var first Extent
	for round := range byte(3) {
		mine, extent, err := a.Alloc(5000)
		if round == 0 {
			first = extent
		}
		if err != nil || extent != first || !bytes.Equal(mine, make([]byte, len(mine))) {
			t.Fatalf("got %v and %v, want zeros at %v", extent, err, first)
		}
		mine[4999] = round + 1
		if got := must(mappings.Map(extent))(t)[4999]; got != round+1 {
			t.Errorf("round %d: the neighbour sees %d", round, got)
		}
		if err := a.Free(mine, extent); err != nil {
			t.Fatal(err)
		}
	}
}

func TestABrokenBoardKeepsItsFirstCauseAndAdmitsNoAccess(t *testing.T) {
	a, b := twoRanks(t)
	x, y := must(a.Board(0, 2, 0, 4096))(t), must(b.Board(0, 2, 1, 4096))(t)
	defer x.Close()
	defer y.Close()
	if !x.Lease().Acquire(BoardLease) || y.Revoke(0) {
		t.Fatal("accessing is not seen")
	}
	x.Lease().Release()
	y.Break([]byte("first"))
	x.Break([]byte("second"))
	if !x.Broken() || string(x.Cause()) != "first" || y.Lease().Acquire(BoardLease) || !y.Revoke(0) {
		t.Errorf("broken %v by %q, accessing %v", x.Broken(), x.Cause(), !y.Revoke(0))
	}
}

func TestNeighboursShareTheLeasesOfEachRank(t *testing.T) {
	a, b := twoRanks(t)
	const last = len(Leases{}) - 1
	owner, reader := &a.Leases(0)[last], &b.Leases(0)[last]
	owner.Open(7)
	if b.Leases(1)[last].Valid(7) || b.Leases(0)[last-1].Valid(7) {
		t.Error("another lease has been opened")
	}
	if !reader.Acquire(7) || owner.Revoke() {
		t.Fatal("the neighbour does not get the lease, or its owner does not see that")
	}
	reader.Release()
	if !owner.Revoke() || reader.Acquire(7) {
		t.Error("a lease outlived being revoked")
	}
}

func TestTheLastMemberFreesABoard(t *testing.T) {
	a, b := twoRanks(t)
	blocks := func() int64 {
		var st unix.Stat_t
		if err := unix.Fstat(int(a.file.Fd()), &st); err != nil {
			t.Fatal(err)
		}
		return st.Blocks
	}
	before, at := blocks(), must(a.NewBoard(2, 4096))(t)
	x, y := must(a.Board(at, 2, 0, 4096))(t), must(b.Board(at, 2, 1, 4096))(t)
	if err := x.Close(); err != nil || !y.Left(0) || blocks() == before {
		t.Fatalf("after one has left: %v, %d blocks", err, blocks())
	}
	if err := y.Close(); err != nil || blocks() != before {
		t.Errorf("after both have left: %v, %d blocks, want %d", err, blocks(), before)
	}
}
