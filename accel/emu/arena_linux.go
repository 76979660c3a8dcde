package emu

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// arena is the one sparse memfd that holds all exportable allocations of the process, each
// as a header page and then its bytes. It is open only while it holds any. An offset is
// never used twice, so a handle can never come to name another allocation.
var arena struct {
	sync.Mutex
	fd          int
	id          uint64
	end         int64
	allocations int
}

func arenaName(id uint64) string { return fmt.Sprintf("gompi-emu-%016x", id) }

func mapShareable(size int) (*mapping, error) {
	length := int64(pageSize + (size+pageSize-1)/pageSize*pageSize)
	t, err := growArena(length)
	if err != nil {
		return nil, err
	}
	t.Size = int64(size)
	m, err := mapHandle(int(t.FD), t)
	if err != nil {
		releaseArena()
		return nil, err
	}
	unmap := m.unmap
	m.unmap = func() {
		unmap()
		if err := unix.Fallocate(int(t.FD), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, t.Offset, length); err != nil {
			panic("emu: freeing part of our own memfd: " + err.Error())
		}
		releaseArena()
	}
	return m, nil
}

// growArena adds length bytes to the arena and says where they are.
func growArena(length int64) (ipcHandle, error) {
	arena.Lock()
	defer arena.Unlock()
	if arena.allocations == 0 {
		id := rand.Uint64()
		fd, err := unix.MemfdCreate(arenaName(id), unix.MFD_CLOEXEC)
		if err != nil {
			return ipcHandle{}, os.NewSyscallError("memfd_create", err)
		}
		arena.fd, arena.id, arena.end = fd, id, 0
	}
	if err := unix.Ftruncate(arena.fd, arena.end+length); err != nil {
		if arena.allocations == 0 {
			_ = unix.Close(arena.fd) // nothing was written
		}
		return ipcHandle{}, os.NewSyscallError("ftruncate", err)
	}
	t := ipcHandle{PID: uint32(os.Getpid()), FD: uint32(arena.fd), Arena: arena.id, Offset: arena.end}
	arena.end += length
	arena.allocations++
	return t, nil
}

func releaseArena() {
	arena.Lock()
	defer arena.Unlock()
	arena.allocations--
	if arena.allocations == 0 {
		_ = unix.Close(arena.fd) // nothing in it is wanted
	}
}

func mapHandle(fd int, t ipcHandle) (*mapping, error) {
	all, err := unix.Mmap(fd, t.Offset, pageSize+int(t.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return &mapping{header: all[:pageSize], bytes: all[pageSize:], ipc: t, unmap: func() { munmap(all) }}, nil
}

// mapExported maps the allocation of another process, through that process's descriptor.
func mapExported(t ipcHandle, h driver.Handle) (*mapping, error) {
	// The descriptor may by now be any other file, which must not even be opened.
	path := fmt.Sprintf("/proc/%d/fd/%d", t.PID, t.FD)
	target, err := os.Readlink(path)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w: %w", err, driver.ErrUnsupported)
	}
	if err != nil || target != "/memfd:"+arenaName(t.Arena)+" (deleted)" {
		return nil, fmt.Errorf("process %d does not hold the allocation: %w", t.PID, errStale)
	}
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var header driver.Handle
	if _, err := f.ReadAt(header[:], t.Offset); err != nil || header != h {
		return nil, fmt.Errorf("process %d does not hold the allocation: %w", t.PID, errStale)
	}
	return mapHandle(int(f.Fd()), t)
}
