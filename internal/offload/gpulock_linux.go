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

// gpuLock lets a process count the others that use the same GPU, whether or not they are in its
// job, and lets one at a time calibrate it. It uses advisory locks on some bytes of /dev/null, at
// an offset derived from the GPU's UUID. Every process can open that file, and Linux drops the
// locks of a process that dies.
type gpuLock struct {
	file *os.File // nil if locks do not work here: the GPU then counts as this process's own
	at   int64
}

const (
	calibrationByte = iota // whoever is measuring holds it
	hintByte               // whoever has logged the hint on sharing holds it
	_                      // Linux would join a user's lock with an adjacent one, and then it would not be counted
	firstUserByte          // each user holds one byte from here on
	lockBytes       = 512
)

func openGPULock(id driver.UUID) gpuLock {
	file, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return gpuLock{}
	}
	h := fnv.New64a()
	h.Write(id[:])
	p := gpuLock{file, int64(h.Sum64()>>2) / lockBytes * lockBytes}
	for which := int64(firstUserByte); which < lockBytes; which++ {
		if !errors.Is(p.set(unix.F_WRLCK, which), unix.EAGAIN) {
			break
		}
	}
	return p
}

func (p gpuLock) set(kind int16, which int64) error {
	return unix.FcntlFlock(p.file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: p.at + which, Len: 1})
}

// otherUsers returns how many other processes have the GPU open.
func (p gpuLock) otherUsers() int { return p.holders(p.at+firstUserByte, p.at+lockBytes) }

// holders counts the locks that others hold from first to end-1. Linux reports any one of them at a time.
func (p gpuLock) holders(first, end int64) int {
	l := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: first, Len: end - first}
	if first >= end || unix.FcntlFlock(p.file.Fd(), unix.F_OFD_GETLK, &l) != nil || l.Type == unix.F_UNLCK || l.Len != 1 {
		return 0
	}
	return p.holders(first, l.Start) + 1 + p.holders(l.Start+1, end)
}

// lockHint reports whether no other user of the GPU has logged the hint, and keeps the others from doing so.
func (p gpuLock) lockHint() bool { return !errors.Is(p.set(unix.F_WRLCK, hintByte), unix.EAGAIN) }

// lockCalibration waits, for at most limit, until no other process is calibrating the GPU, and
// returns the function that unlocks it.
func (p gpuLock) lockCalibration(limit time.Duration) (unlock func()) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if !errors.Is(p.set(unix.F_WRLCK, calibrationByte), unix.EAGAIN) {
			break
		}
	}
	return func() { _ = p.set(unix.F_UNLCK, calibrationByte) }
}

func (p gpuLock) close() { p.file.Close() }
