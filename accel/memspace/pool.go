package memspace

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/fifo"
	"github.com/gompirun/gompi/internal/sys/numa"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

var errClosed = errors.New("the pool is closed")

// Options are the settings of a pool. The zero Options works.
type Options struct {
	Policy Policy
	// HugePages rounds and aligns buffers to transparent huge pages, usually of 2 MiB, and asks
	// for those. The kernel gives small pages where it has no huge one free.
	HugePages bool
}

// Usage describes a pool. Bytes are counted in whole pages.
type Usage struct {
	Buffers  int   // allocated and not yet freed
	Used     int64 // their bytes
	Peak     int64 // the most that Used has been
	Reserved int64 // held from the system: Used, and what is kept for reuse; never above Peak
	Unplaced int64 // the part of Reserved that the kernel refused to place
}

// Pool allocates buffers in one space, by one policy. It keeps freed ones for later buffers of
// as many pages.
type Pool struct {
	space  Space
	policy Policy
	page   int

	mu     sync.Mutex
	idle   fifo.Queue[*region]
	usage  Usage
	closed bool
}

// NewPool returns an empty pool.
func NewPool(s Space, o Options) (*Pool, error) {
	p := &Pool{space: s, policy: o.Policy, page: os.Getpagesize()}
	var err error
	switch {
	case s.Len() == 0:
		err = fmt.Errorf("the space is empty: %w", ErrEmpty)
	case int(o.Policy) >= len(policyNames):
		err = fmt.Errorf("%v is not one of %s", o.Policy, strings.Join(policyNames[:], ", "))
	case o.HugePages:
		if p.page, err = numa.HugePageSize(root); err != nil {
			err = fmt.Errorf("%w huge pages: %w", ErrRefused, err)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("memspace: new pool: %w", err)
	}
	return p, nil
}

// Alloc returns n elements of undefined value, which start on a page. All their pages exist
// already. The buffer's Free method returns them to the pool.
func Alloc[T any](p *Pool, n int) (accel.Buffer[T], error) {
	size, err := offload.SizeFor[T](n)
	if err == nil && (p == nil || p.page == 0) {
		err = errors.New("the pool is not from NewPool")
	}
	if err != nil {
		return accel.Buffer[T]{}, fmt.Errorf("memspace: alloc: %w", err)
	}
	r, err := p.acquire((size + p.page - 1) / p.page * p.page)
	if err != nil {
		return accel.Buffer[T]{}, fmt.Errorf("memspace: allocating %d bytes by policy %v on %v: %w", size, p.policy, p.space, err)
	}
	if r == nil {
		return accel.Buffer[T]{}, nil
	}
	return opaque.WrapValue[accel.Buffer[T]](offload.OwnedView(r.bytes[:size], func() error { return p.release(r) })), nil
}

// acquire returns a region of size bytes, or nil if that is 0.
func (p *Pool) acquire(size int) (*region, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if size == 0 {
		return nil, nil
	}
	r, err := p.reuseOrMap(size, p.requiredNode())
	if err == nil {
		p.usage.Buffers++
		p.usage.Used += int64(size)
		p.usage.Peak = max(p.usage.Peak, p.usage.Used)
	}
	return r, err
}

func (p *Pool) reuseOrMap(size, node int) (*region, error) {
	for i, r := range slices.Backward(p.idle.Values()) {
		if len(r.bytes) == size && r.node == node {
			p.idle.Delete(i)
			return r, nil
		}
	}
	if err := p.shrink(p.usage.Peak - int64(size)); err != nil {
		return nil, err
	}
	r, err := p.newRegion(size, node)
	if errors.Is(err, accel.ErrOutOfMemory) && p.idle.Len() > 0 && p.shrink(0) == nil {
		r, err = p.newRegion(size, node)
	}
	if err == nil {
		p.count(r, 1)
	}
	return r, err
}

func (p *Pool) release(r *region) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.usage.Buffers--
	p.usage.Used -= int64(len(r.bytes))
	p.idle.Push(r)
	if p.closed {
		return p.shrink(0)
	}
	return nil
}

// shrink unmaps idle regions until at most keep bytes are reserved.
func (p *Pool) shrink(keep int64) (err error) {
	for p.idle.Len() > 0 && p.usage.Reserved > keep {
		r, _ := p.idle.Pop()
		p.count(r, -1)
		err = errors.Join(err, r.unmap())
	}
	return err
}

func (p *Pool) count(r *region, sign int64) {
	p.usage.Reserved += sign * int64(len(r.bytes))
	if r.unplaced {
		p.usage.Unplaced += sign * int64(len(r.bytes))
	}
}

// Usage returns the pool's figures.
func (p *Pool) Usage() Usage {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.usage
}

// Trim gives the memory that is kept for reuse back to the system.
func (p *Pool) Trim() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.shrink(0)
}

// Close trims the pool and ends allocation from it. Its buffers stay valid until they are
// freed. Closing it again does nothing.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	return p.shrink(0)
}
