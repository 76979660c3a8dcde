package shmem

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Locality is equal for processes that can probably pass each other a segment.
// It is empty where there is no shared memory.
func Locality() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, _ := os.Readlink("/proc/self/ns/net")
	return "linux " + strings.TrimSpace(string(boot)) + " " + network
}

// Create makes the file of a segment, and reserves what its seats have in common.
func Create(seats int) (*os.File, error) {
	fd, err := unix.MemfdCreate("gompi", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	if err := cmp.Or(fill(file, Extent{0, boardSize(0, 0)}), fill(file, lobbyExtent(seats))); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// fill backs e with pages where it has none, and grows the file to hold it. It goes in
// steps, since a signal makes the kernel give back all that the interrupted call had reserved.
func fill(file *os.File, e Extent) error {
	const step = 1 << 20
	for done := int64(0); done < e.Size; {
		n := min(step, e.Size-done)
		switch err := unix.Fallocate(int(file.Fd()), 0, e.Offset+done, n); {
		case err == nil:
			done += n
		case !errors.Is(err, unix.EINTR):
			return fmt.Errorf("reserving %d bytes of shared memory: %w", e.Size, err)
		}
	}
	return nil
}

func release(file *os.File, e Extent) error {
	return os.NewSyscallError("fallocate", unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.Offset, e.Size))
}

// checkRoom refuses what can never fit: reserving it would end in the kernel killing
// some process, since a memfd has no size limit of its own.
func checkRoom(size int64) error {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return os.NewSyscallError("sysinfo", err)
	}
	if total := (info.Totalram + info.Totalswap) * uint64(info.Unit); uint64(size) > total {
		return fmt.Errorf("%d bytes are more than the host's %d bytes of memory", size, total)
	}
	return nil
}

// holdSeat locks the seat's byte of the file. The lock belongs to a description of the
// file that only this process has, so the kernel drops it when the process dies.
func holdSeat(file *os.File, seat int) (*os.File, error) {
	life, err := os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", file.Fd()), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	lock := seatLock(seat)
	if err := unix.FcntlFlock(life.Fd(), unix.F_OFD_SETLK, &lock); err != nil {
		life.Close()
		return nil, fmt.Errorf("locking seat %d of shared memory: %w", seat, err)
	}
	return life, nil
}

func seatHeld(life *os.File, seat int) bool {
	lock := seatLock(seat)
	return unix.FcntlFlock(life.Fd(), unix.F_OFD_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}

func seatLock(seat int) unix.Flock_t {
	return unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(seat), Len: 1}
}
