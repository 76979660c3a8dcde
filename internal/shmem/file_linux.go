package shmem

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/limits"
)

// Locality is equal for processes that can probably pass each other a segment.
// It is empty where there is no shared memory.
func Locality() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return "linux " + strings.TrimSpace(string(boot)) + " " + network
}

// Create makes the file of a segment, and reserves what its local ranks have in common.
func Create(locals int) (*os.File, error) {
	if err := checkFileSize(); err != nil {
		return nil, err
	}
	fd, err := unix.MemfdCreate("gompi", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, limits.Explain(os.NewSyscallError("memfd_create", err))
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	memory := limits.OwnCgroups().Memory()
	if err := cmp.Or(fill(file, Extent{0, boardSize(0, 0)}, memory), fill(file, headersExtent(locals), memory)); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// allocate backs e with pages where it has none, and grows the file to hold it.
func allocate(file *os.File, e Extent) error {
	for {
		if err := unix.Fallocate(int(file.Fd()), 0, e.Offset, e.Size); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// punchHole gives back the pages of e, which then reads as zeros.
func punchHole(file *os.File, e Extent) error {
	return os.NewSyscallError("fallocate", unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.Offset, e.Size))
}

// checkHostMemory refuses what can never fit: reserving it would end in the kernel killing
// some process, since a memfd has no size limit of its own.
func checkHostMemory(size int64) error {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return os.NewSyscallError("sysinfo", err)
	}
	if total := (info.Totalram + info.Totalswap) * uint64(info.Unit); uint64(size) > total {
		return fmt.Errorf("%d bytes are more than the host's %d bytes of memory", size, total)
	}
	return nil
}

// holdLivenessLock locks the local rank's byte of the file. The lock belongs to a description of the
// file that only this process has, so the kernel drops it when the process dies.
func holdLivenessLock(file *os.File, local int) (*os.File, error) {
	liveness, err := os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", file.Fd()), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	lock := livenessLock(local)
	if err := unix.FcntlFlock(liveness.Fd(), unix.F_OFD_SETLK, &lock); err != nil {
		liveness.Close()
		return nil, fmt.Errorf("taking the lock of local rank %d in shared memory: %w", local, err)
	}
	return liveness, nil
}

func livenessLockHeld(liveness *os.File, local int) bool {
	lock := livenessLock(local)
	return unix.FcntlFlock(liveness.Fd(), unix.F_OFD_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}

func livenessLock(local int) unix.Flock_t {
	return unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(local), Len: 1}
}
