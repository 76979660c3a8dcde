package shmem

import (
	"os"
	"testing"
	"testing/fstest"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/limits"
	"github.com/gompirun/gompi/internal/sys/limits/limitstest"
)

func TestASystemThatCannotPunchHoles(t *testing.T) {
	a, b := twoRanks(t)
	a.punchHole = func(*os.File, Extent) error { return os.NewSyscallError("fallocate", unix.EOPNOTSUPP) }
	for range 2 {
		bytes, _, free := buffer(t, a, 5000)
		if bytes[0] != 0 || bytes[4999] != 0 {
			t.Error("a new buffer is not zeroed")
		}
		bytes[0], bytes[4999] = 1, 1
		free()
	}
	check(t, must(a.Board(must(a.NewBoard(1, 4096))(t), 1, 0, 4096))(t).Close())
	die(t, b)
	check(t, a.Reclaim(1))
}

func TestTheLimitOfACgroupIsNamed(t *testing.T) {
	a, _ := twoRanks(t)
	a.cgroups = limits.FindCgroups(limitstest.WithMemoryLimit(fstest.MapFS{}, 4<<20))
	before := bytesInUse(t, a)
	_, _, err := a.Alloc(5 << 20)
	expectToSay(t, err, limitstest.MemoryFile)
	_, err = a.NewBoard(2, 2<<20)
	expectToSay(t, err, limitstest.MemoryFile)
	expectInUse(t, a, "after the errors", before)
	_, _, free := buffer(t, a, 1<<20)
	free()
}

func TestTheLimitOnFileSizeIsNamed(t *testing.T) {
	file := must(Create(2))(t)
	limitstest.Lower(t, unix.RLIMIT_FSIZE, 1<<50)
	_, err := Create(2)
	expectToSay(t, err, "(ulimit -f)")
	_, err = Open(file, 1, 2, 4096)
	expectToSay(t, err, "(ulimit -f)")
}
