package emu

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A pool keeps the memory of freed allocations for later stream-ordered allocations.
type pool struct {
	budget *budget

	mu                    sync.Mutex
	spare                 []*chunk // in the order of the calls to Free
	limit, used, reserved int64
}

// A chunk backs one pooled allocation after another, each at an address of its own.
type chunk struct {
	*mapping
	live    int    // allocations in it whose free has not run yet
	freedOn *queue // this stream's order lets it reuse the chunk at once
}

// chunkSize rounds a request up, so that requests of about one size share chunks.
func chunkSize(size int) int {
	const large = 1 << 20
	if size > large {
		return (size + large - 1) / large * large
	}
	return max(4096, 1<<bits.Len(uint(size-1)))
}

// acquire returns a chunk for size bytes that q will use next.
func (p *pool) acquire(q *queue, size int) (*chunk, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	want := chunkSize(size)
	var c *chunk
	if i := slices.IndexFunc(p.spare, func(c *chunk) bool {
		return len(c.bytes) == want && (c.live == 0 || c.freedOn == q)
	}); i >= 0 {
		c = p.spare[i]
		p.spare = slices.Delete(p.spare, i, i+1)
	} else {
		m, err := mapFrom(p.budget, want, mapPrivate)
		if errors.Is(err, driver.ErrOutOfMemory) {
			p.shrink(0)
			m, err = mapFrom(p.budget, want, mapPrivate)
		}
		if err != nil {
			return nil, err
		}
		c = &chunk{mapping: m}
		p.reserved += int64(want)
	}
	c.live++
	p.used += int64(size)
	return c, nil
}

// queueFree records that q will free b. It reports false if a free was already queued.
func (p *pool) queueFree(b *allocation, q *queue) bool {
	if b.freeQueued.Swap(true) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	b.chunk.freedOn = q
	p.spare = append(p.spare, b.chunk)
	return true
}

// completeFree frees an allocation whose free was queued.
func (p *pool) completeFree(b *allocation) {
	if space.remove(b) {
		p.releaseChunk(b)
	}
}

func (p *pool) releaseChunk(b *allocation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.chunk.live--
	p.used -= int64(b.Size)
	p.shrink(p.limit)
}

func (p *pool) trim(keep int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shrink(keep)
}

// shrink drops unused chunks, oldest first, until at most keep bytes are reserved.
func (p *pool) shrink(keep int64) {
	p.spare = slices.DeleteFunc(p.spare, func(c *chunk) bool {
		if p.reserved <= keep || c.live > 0 {
			return false
		}
		p.reserved -= int64(len(c.bytes))
		c.release()
		return true
	})
}

func (d *device) SetPoolLimit(bytes int64) error {
	if bytes < 0 {
		return d.wrap("set pool limit", fmt.Errorf("%d bytes: %w", bytes, errInvalid))
	}
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	d.pool.limit = bytes
	d.pool.shrink(bytes)
	return nil
}

func (d *device) TrimPool(keep int64) error {
	if keep < 0 {
		return d.wrap("trim pool", fmt.Errorf("%d bytes: %w", keep, errInvalid))
	}
	d.pool.trim(keep)
	return nil
}

func (d *device) PoolUsage() (used, reserved int64, err error) {
	d.pool.mu.Lock()
	defer d.pool.mu.Unlock()
	return d.pool.used, d.pool.reserved, nil
}

func (s *stream) Alloc(size int) (driver.Allocation, error) {
	const call = "stream alloc"
	d := s.device
	if err := errors.Join(s.usable(), d.checkSize(size)); err != nil {
		return driver.Allocation{}, d.wrap(call, err)
	}
	s.queue.order.Lock()
	c, err := d.pool.acquire(s.queue, size)
	s.queue.order.Unlock()
	if err != nil {
		return driver.Allocation{}, d.wrap(call, err)
	}
	b := d.newAllocation(driver.DeviceMemory, driver.Pooled, c.bytes[:size])
	b.chunk = c
	if err := space.add(b); err != nil {
		d.pool.queueFree(b, s.queue)
		d.pool.releaseChunk(b)
		return driver.Allocation{}, d.wrap(call, err)
	}
	return b.Allocation, s.push(task{call: call, run: func() error {
		return withAccess(func() error {
			if b.state.Load() == pendingAlloc {
				poison(b.bytes)
				b.state.CompareAndSwap(pendingAlloc, live)
			}
			return nil
		})
	}})
}

func (s *stream) Free(desc driver.Allocation) error {
	const call = "stream free"
	d := s.device
	b, err := d.lookupOwn(desc)
	if err := errors.Join(s.usable(), err); err != nil {
		return d.wrap(call, err)
	}
	pool := &b.device.pool
	if b.Origin != driver.Pooled {
		return d.wrap(call, fmt.Errorf("%#x is not pooled memory: %w", b.Addr, errInvalid))
	}

	// The free must be in the queue before any allocation that reuses the chunk.
	s.queue.order.Lock()
	defer s.queue.order.Unlock()
	if !pool.queueFree(b, s.queue) {
		return d.wrap(call, fmt.Errorf("%#x is freed twice: %w", b.Addr, errInvalid))
	}
	whole := locate(b.Addr, b.Size, 1)
	return s.push(task{
		call:    call,
		run:     func() error { return d.touch([]operand{whole}, noWork) },
		finally: func() { pool.completeFree(b) },
	})
}
