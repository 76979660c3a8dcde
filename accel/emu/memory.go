package emu

import (
	"fmt"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	poisonByte  = 0x7f // huge or NaN in every float type, so that it cannot hide in a sum
	poisonWhole = 4 << 20
	poisonEdge  = 1 << 20
)

var pageSize = os.Getpagesize()

// A budget counts the bytes taken from one memory.
type budget struct {
	capacity int64
	taken    atomic.Int64
}

var (
	deviceBudgets = func() (all [maxDevices]*budget) {
		for i := range all {
			all[i] = &budget{capacity: deviceMemory}
		}
		return all
	}()
	hostBudget = budget{capacity: hostMemory}
)

func (b *budget) left() int64 { return b.capacity - b.taken.Load() }

func (b *budget) take(size int) error {
	for {
		taken := b.taken.Load()
		if left := b.capacity - taken; int64(size) > left {
			return fmt.Errorf("%d bytes with %d free: %w", size, left, driver.ErrOutOfMemory)
		}
		if b.taken.CompareAndSwap(taken, taken+int64(size)) {
			return nil
		}
	}
}

// A mapping is memory outside Go's heap.
type mapping struct {
	bytes  []byte
	header []byte    // a page that other processes read, if the mapping can be shared
	ipc    ipcHandle // where they find it
	unmap  func()
	budget *budget // nil for another process's memory
}

// mapFrom charges size bytes to b and maps them with mapper.
func mapFrom(b *budget, size int, mapper func(size int) (*mapping, error)) (*mapping, error) {
	if err := b.take(size); err != nil {
		return nil, err
	}
	m, err := mapper(size)
	if err != nil {
		b.taken.Add(-int64(size))
		return nil, fmt.Errorf("%d bytes: %w: %w", size, err, driver.ErrOutOfMemory)
	}
	m.budget = b
	return m, nil
}

func mapPrivate(size int) (*mapping, error) {
	bytes, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	return &mapping{bytes: bytes, unmap: func() { munmap(bytes) }}, nil
}

func munmap(bytes []byte) {
	if err := unix.Munmap(bytes); err != nil {
		panic("emu: unmapping our own mapping: " + err.Error())
	}
}

// release gives the memory back. Every allocation over it must already be marked as freed.
func (m *mapping) release() {
	quiesce()
	m.unmap()
	if m.budget != nil {
		m.budget.taken.Add(-int64(len(m.bytes)))
	}
}

// accessMu keeps a use after free from crashing the process. Work read-locks it from the check
// that an allocation is live until its last access. Code that unmaps memory first marks the
// allocation as freed and then calls quiesce.
var accessMu sync.RWMutex

// quiesce waits for the accesses that have begun.
func quiesce() {
	accessMu.Lock()
	accessMu.Unlock() //nolint:staticcheck // a barrier: there is nothing to protect
}

// withAccess runs work that accesses allocations. It turns a memory fault into an error. Pinned
// memory can still fault, if its owner has unmapped or protected it.
func withAccess(work func() error) (err error) {
	accessMu.RLock()
	defer accessMu.RUnlock()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = fmt.Errorf("the host's page at %#x is unmapped or protected: %w", r.Addr(), errIllegalAddress)
		default:
			panic(r)
		}
	}()
	return work()
}

func poison(b []byte) {
	pattern := []byte{poisonByte}
	if len(b) > poisonWhole {
		repeat(b[:poisonEdge], pattern)
		b = b[len(b)-poisonEdge:]
	}
	repeat(b, pattern)
}

// repeat fills b with copies of pattern.
func repeat(b, pattern []byte) {
	for n := copy(b, pattern); n < len(b); {
		n += copy(b[n:], b[:min(n, 64<<10)])
	}
}

func pointer(b []byte) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(b)) }

func start(b []byte) uintptr { return uintptr(pointer(b)) }

func overlap(a, b []byte) bool {
	return start(a) < start(b)+uintptr(len(b)) && start(b) < start(a)+uintptr(len(a))
}

// word views the first four bytes of b, which are aligned.
func word(b []byte) *atomic.Uint32 { return (*atomic.Uint32)(pointer(b[:4])) }
