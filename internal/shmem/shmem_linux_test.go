package shmem

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"testing"
	"time"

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
	file := must(Create(2))(t)
	twin := os.NewFile(uintptr(must(unix.Dup(int(file.Fd())))(t)), "twin")
	a, b = must(Open(file, 0, 2, 4096))(t), must(Open(twin, 1, 2, 4096))(t)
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
	x, y := must(a.Board(0, 2, 0, 4096))(t), must(b.Board(0, 2, 1, 4096))(t)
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

func TestAPipeCarriesBytesInOrderOverManyLaps(t *testing.T) {
	a, b := twoSeats(t)
	out := must(a.Pipe(1))(t)
	var knockers []int
	if b.Knockers(func(seat int) { knockers = append(knockers, seat) }); len(knockers) != 1 || knockers[0] != 0 || b.Knocked() {
		t.Fatalf("knocked: %v", knockers)
	}
	in := must(b.Pipe(0))(t)
	defer in.Close(time.Time{})
	sent, got := make([]byte, 20*maxRing), make([]byte, 20*maxRing)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	random := rand.New(rand.NewPCG(1, 2))
	some := func(b []byte) (first, second []byte) {
		b = b[:min(len(b), random.IntN(1<<random.IntN(18)))]
		cut := random.IntN(len(b) + 1)
		return b[:cut], b[cut:]
	}
	read := 0
	for written := 0; written < len(sent); {
		written += must(out.Write(some(sent[written:])))(t)
		read += must(in.Read(some(got[read:])))(t)
	}
	if err := out.Close(time.Time{}); err != nil {
		t.Fatal(err)
	}
	in.End()
	for read < len(got) {
		read += must(in.Read(got[read:], nil))(t)
	}
	if _, err := in.Read(got, nil); !errors.Is(err, io.EOF) || !bytes.Equal(got, sent) {
		t.Errorf("the bytes differ, or the end is %v", err)
	}
}

func TestALoanCannotBeRevokedWhileItIsRead(t *testing.T) {
	a, b := twoSeats(t)
	lender, borrower := &a.Loans(0)[255], &b.Loans(0)[255]
	lender.Offer(7)
	if borrower.Take(6) || !borrower.Take(7) || lender.Revoke(7) {
		t.Fatal("the wrong loan was taken, or one in use was revoked")
	}
	if borrower.Return(7); !lender.Revoke(7) || borrower.Take(7) {
		t.Error("a loan outlived being revoked")
	}
}

func TestTheLastMemberFreesABoard(t *testing.T) {
	a, b := twoSeats(t)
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
