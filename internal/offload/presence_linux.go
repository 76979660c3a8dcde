package offload

import (
	"errors"
	"hash/fnv"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// presence lets the processes that use a GPU know of each other, in or out of a job.
// It does so by advisory locks on two bytes of /dev/null, at a place that the GPU's UUID
// picks: every process can open that file, and the kernel clears up after one that dies.
type presence struct {
	file *os.File // nil if locks do not work here: the GPU then counts as this process's own
	at   int64
}

const (
	userByte = iota // every user holds it for reading
	turnByte        // whoever is measuring holds it for writing
)

func announce(id driver.UUID) presence {
	file, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return presence{}
	}
	h := fnv.New64a()
	h.Write(id[:])
	p := presence{file, int64(h.Sum64()>>3) * 2}
	if _, err := p.lock(unix.F_OFD_SETLK, unix.F_RDLCK, userByte); err != nil {
		file.Close()
		return presence{}
	}
	return p
}

func (p presence) lock(command int, kind int16, which int64) (int16, error) {
	l := unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: p.at + which, Len: 1}
	err := unix.FcntlFlock(p.file.Fd(), command, &l)
	return l.Type, err
}

// others reports whether another process has the GPU open.
func (p presence) others() bool {
	kind, err := p.lock(unix.F_OFD_GETLK, unix.F_WRLCK, userByte)
	return err == nil && kind != unix.F_UNLCK
}

// takeTurn waits, for at most limit, until no other process has its turn.
func (p presence) takeTurn(limit time.Duration) (end func()) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if _, err := p.lock(unix.F_OFD_SETLK, unix.F_WRLCK, turnByte); !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return func() { _, _ = p.lock(unix.F_OFD_SETLK, unix.F_UNLCK, turnByte) }
}

func (p presence) close() { p.file.Close() }
