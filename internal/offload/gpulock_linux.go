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

// gpuLock lets a process find out whether others use the same GPU, whether or not they are in its
// job, and lets one at a time calibrate it. It uses advisory locks on two bytes of /dev/null, at
// an offset derived from the GPU's UUID. Every process can open that file, and Linux drops the
// locks of a process that dies.
type gpuLock struct {
	file *os.File // nil if locks do not work here: the GPU then counts as this process's own
	at   int64
}

const (
	userByte        = iota // every user holds it for reading
	calibrationByte        // whoever is measuring holds it for writing
)

func openGPULock(id driver.UUID) gpuLock {
	file, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return gpuLock{}
	}
	h := fnv.New64a()
	h.Write(id[:])
	p := gpuLock{file, int64(h.Sum64()>>3) * 2}
	if _, err := p.fcntl(unix.F_OFD_SETLK, unix.F_RDLCK, userByte); err != nil {
		file.Close()
		return gpuLock{}
	}
	return p
}

func (p gpuLock) fcntl(command int, kind int16, which int64) (int16, error) {
	l := unix.Flock_t{Type: kind, Whence: io.SeekStart, Start: p.at + which, Len: 1}
	err := unix.FcntlFlock(p.file.Fd(), command, &l)
	return l.Type, err
}

// hasOtherUsers reports whether another process has the GPU open.
func (p gpuLock) hasOtherUsers() bool {
	kind, err := p.fcntl(unix.F_OFD_GETLK, unix.F_WRLCK, userByte)
	return err == nil && kind != unix.F_UNLCK
}

// lockCalibration waits, for at most limit, until no other process is calibrating the GPU, and
// returns the function that unlocks it.
func (p gpuLock) lockCalibration(limit time.Duration) (unlock func()) {
	for deadline := time.Now().Add(limit); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if _, err := p.fcntl(unix.F_OFD_SETLK, unix.F_WRLCK, calibrationByte); !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return func() { _, _ = p.fcntl(unix.F_OFD_SETLK, unix.F_UNLCK, calibrationByte) }
}

func (p gpuLock) close() { p.file.Close() }
