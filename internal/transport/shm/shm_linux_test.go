package shm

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

// twoSeats returns two holds on one segment.
func twoSeats(t *testing.T) (a, b *Segment) {
	file := must(Create(2, 4096))(t)
	twin := os.NewFile(uintptr(must(unix.Dup(int(file.Fd())))(t)), "twin")
	a, b = must(Open(file, 0))(t), must(Open(twin, 1))(t)
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func TestASeatIsHeldUntilClose(t *testing.T) {
	a, b := twoSeats(t)
	if !a.Alive(1) || !b.Alive(0) {
		t.Fatal("a seat is not held")
	}
	if b.Close(); a.Alive(1) {
		t.Error("a seat is held after Close")
	}
}

func TestWindowsShowWhatIsThereNow(t *testing.T) {
	a, b := twoSeats(t)
	windows := b.NewWindows()
	defer windows.Close()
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
		if got := must(windows.Map(extent))(t)[4999]; got != round+1 {
			t.Errorf("round %d: the neighbour sees %d", round, got)
		}
		if err := a.Free(mine, extent); err != nil {
			t.Fatal(err)
		}
	}
}

func TestABrokenBoardKeepsItsFirstCauseAndAdmitsNoTouching(t *testing.T) {
	a, b := twoSeats(t)
	x, y := must(a.Board(2, 0, 4096))(t), must(b.Board(2, 1, 4096))(t)
	defer x.Close()
	defer y.Close()
	if !x.BeginTouch() || !y.Touching(0) {
		t.Fatal("touching is not seen")
	}
	x.EndTouch()
	y.Break([]byte("first"))
	x.Break([]byte("second"))
	if !x.Broken() || string(x.Cause()) != "first" || x.BeginTouch() || y.Touching(0) {
		t.Errorf("broken %v by %q, touching %v", x.Broken(), x.Cause(), y.Touching(0))
	}
}
