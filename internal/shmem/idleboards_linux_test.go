package shmem

import "testing"

// newBoardOfTwo returns the ends of a board that a has reserved.
func newBoardOfTwo(t *testing.T, a, b *Segment) (x, y *Board) {
	at := must(a.NewBoard(2, 4096))(t)
	return must(a.Board(at, 2, 0, 4096))(t), must(b.Board(at, 2, 1, 4096))(t)
}

func TestABoardIsReusedOnceAllHaveLeftIt(t *testing.T) {
	a, b := twoRanks(t)
	x, y := newBoardOfTwo(t, a, b)
	x.Publish()
	y.Publish()
	y.Bulletin(1).EnqueuesFrom.Store(7)
	check(t, x.CloseForReuse(true))
	if _, ok := a.ReuseBoard(2, 4096); ok {
		t.Fatal("a board is reused while a member has it")
	}
	check(t, y.CloseForReuse(false))
	if _, ok := b.ReuseBoard(2, 4096); ok {
		t.Fatal("a board is reused by a rank that does not hold it")
	}
	if _, ok := a.ReuseBoard(3, 4096); ok {
		t.Fatal("a board is reused for more members")
	}
	at, ok := a.ReuseBoard(2, 4096)
	if _, again := a.ReuseBoard(2, 4096); !ok || again || at != x.extent.Offset {
		t.Fatalf("ReuseBoard returned %d and %v, and then %v", at, ok, again)
	}
	v, w := must(a.Board(at, 2, 0, 4096))(t), must(b.Board(at, 2, 1, 4096))(t)
	if &v.mem[0] != &x.mem[0] || &w.mem[0] != &y.mem[0] {
		t.Error("the board has been mapped again")
	}
	if flags, round := v.Publish(); flags[1].Reached(round) || v.Left(1) || w.Left(0) || v.Bulletin(1).EnqueuesFrom.Load() != 0 {
		t.Error("the board has kept its state")
	}
	check(t, v.Close())
	check(t, w.Close())
}

func TestIdleBoardsAreFewAndEndWithTheirHolder(t *testing.T) {
	a, b := twoRanks(t)
	before, most := bytesInUse(t, a), int64(0)
	for i := range 3 * maxIdleBoards {
		x, y := newBoardOfTwo(t, a, b)
		check(t, x.CloseForReuse(true))
		check(t, y.CloseForReuse(false))
		if i < maxIdleBoards {
			most = bytesInUse(t, a)
		}
	}
	if used := bytesInUse(t, a); used != most || most == before {
		t.Errorf("%d bytes are in use, want the %d of %d idle boards", used, most, maxIdleBoards)
	}
	check(t, a.Close())
	if used := bytesInUse(t, b); used != before {
		t.Errorf("%d bytes are in use after the holder has closed, want %d", used, before)
	}
}
