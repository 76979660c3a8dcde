package shmem

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// openRanks returns the handles of some ranks on one segment.
func openRanks(t *testing.T, locals int) (ranks []*Segment) {
	file := must(Create(locals))(t)
	defer file.Close()
	for local := range locals {
		s := must(Open(os.NewFile(uintptr(must(unix.Dup(int(file.Fd())))(t)), "rank"), local, locals, 4096))(t)
		t.Cleanup(func() { s.Close() })
		ranks = append(ranks, s)
	}
	return ranks
}

// die makes a rank look to the others as if its process had ended.
func die(t *testing.T, s *Segment) { check(t, s.liveness.Close()) }

func bytesInUse(t *testing.T, s *Segment) int64 {
	var st unix.Stat_t
	check(t, unix.Fstat(int(s.file.Fd()), &st))
	return st.Blocks * 512
}

func expectInUse(t *testing.T, s *Segment, when string, want int64) {
	t.Helper()
	if got := bytesInUse(t, s); got != want {
		t.Errorf("%s: %d bytes are in use, want %d", when, got, want)
	}
}

func TestOnlyTheBuffersOfADeadRankAreReclaimed(t *testing.T) {
	const size = 1 << 20
	ranks := openRanks(t, 4)
	before := bytesInUse(t, ranks[0])
	for _, s := range ranks {
		_, _, free := buffer(t, s, size)
		defer free()
	}
	die(t, ranks[2])
	check(t, ranks[3].Close())
	for _, reclaimer := range ranks[:2] {
		for local := range ranks {
			check(t, reclaimer.Reclaim(local))
			if got := ranks[1].Reclaimed(local); got != (local == 2) {
				t.Errorf("rank %d is reclaimed: %t", local, got)
			}
		}
		expectInUse(t, reclaimer, "after Reclaim", before+3*size)
	}
}

func TestReclaimSetsItsFlagFirstAndFinishesWhatAnotherRankBegan(t *testing.T) {
	ranks := openRanks(t, 3)
	before := bytesInUse(t, ranks[0])
	_, _, free := buffer(t, ranks[2], 1)
	defer free()
	die(t, ranks[2])
	ranks[0].punchHole = func(*os.File, Extent) error {
		if !ranks[1].Reclaimed(2) {
			t.Error("pages are given back before the flag is set")
		}
		return unix.EIO
	}
	expectToSay(t, ranks[0].Reclaim(2), unix.EIO.Error())
	check(t, ranks[1].Reclaim(2))
	expectInUse(t, ranks[1], "after the second Reclaim", before)
}

func TestALateAccessLeavesNoPagesBehind(t *testing.T) {
	a, b := twoRanks(t)
	before := bytesInUse(t, a)
	_, e, free := buffer(t, b, 1<<16)
	defer free()
	m := a.NewMappings()
	bytes := must(m.Map(e))(t)
	die(t, b)
	check(t, a.Reclaim(1))
	bytes[0] = 1
	m.Trim()
	expectInUse(t, a, "after Trim", before)
}

// In each script a digit closes that member's board, x kills member 2 and y member 1, and r and s reclaim them.
func TestABoardIsFreedWithItsLastLivingMember(t *testing.T) {
	for _, script := range []string{"xr01", "0xr1", "01xr", "xyrs0", "0xyrs", "2xr01"} {
		ranks := openRanks(t, 3)
		kept := must(ranks[2].NewBoard(2, 4096))(t)
		before, at := bytesInUse(t, ranks[0]), must(ranks[2].NewBoard(3, 4096))(t)
		var boards []*Board
		for member, s := range ranks {
			boards = append(boards, must(s.Board(at, 3, member, 4096))(t))
		}
		other := must(ranks[0].Board(kept, 2, 0, 4096))(t)
		for _, action := range script {
			if bytesInUse(t, ranks[0]) <= before {
				t.Fatalf("%s: the board was freed before %c", script, action)
			}
			switch action {
			case 'x', 'y':
				die(t, ranks[2-(action-'x')])
			case 'r', 's':
				check(t, ranks[0].Reclaim(int(2-(action-'r'))))
			default:
				check(t, boards[action-'0'].Close())
			}
		}
		expectInUse(t, ranks[0], script, before)
		check(t, other.Close())
	}
}

func TestABoardIsFreedIfItsMembersDieBeforeTheyMapIt(t *testing.T) {
	ranks := openRanks(t, 3)
	before, at := bytesInUse(t, ranks[0]), must(ranks[1].NewBoard(2, 4096))(t)
	check(t, ranks[1].SetBoardMembers(at, []int{1, 2}))
	for local := 1; local < 3; local++ {
		die(t, ranks[local])
		check(t, ranks[0].Reclaim(local))
	}
	expectInUse(t, ranks[0], "after Reclaim", before)
}
