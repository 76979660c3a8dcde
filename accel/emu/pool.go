package emu

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A pool keeps the memory of freed blocks for later stream-ordered allocations.
type pool struct {
	budget *budget

	mu                    sync.Mutex
	spare                 []*chunk // in the order of the calls to Free
	limit, used, reserved int64
}

// A chunk backs one pooled block after another, each at an address of its own.
type chunk struct {
	*mapping
	blocks  int    // those whose free has not been reached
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

// take returns a chunk for size bytes that q will use next.
func (p *pool) take(q *queue, size int) (*chunk, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	want := chunkSize(size)
	var c *chunk
	if i := slices.IndexFunc(p.spare, func(c *chunk) bool {
		return len(c.bytes) == want && (c.blocks == 0 || c.freedOn == q)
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
	c.blocks++
	p.used += int64(size)
	return c, nil
}

// offer notes that q will free b, and reports whether nobody was going to already.
func (p *pool) offer(b *block, q *queue) bool {
	if b.offered.Swap(true) {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	b.chunk.freedOn = q
	p.spare = append(p.spare, b.chunk)
	return true
}

// retire frees a block that has been offered.
func (p *pool) retire(b *block) {
	if space.remove(b) {
		p.giveBack(b)
	}
}

func (p *pool) giveBack(b *block) {
	p.mu.Lock()
	defer p.mu.Unlock()
	b.chunk.blocks--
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
		if p.reserved <= keep || c.blocks > 0 {
			return false
		}
		p.reserved -= int64(len(c.bytes))
		c.drop()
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

func (s *stream) Alloc(size int) (driver.Block, error) {
	const call = "stream alloc"
	d := s.device
	if err := errors.Join(s.usable(), d.admit(size)); err != nil {
		return driver.Block{}, d.wrap(call, err)
	}
	s.queue.order.Lock()
	c, err := d.pool.take(s.queue, size)
	s.queue.order.Unlock()
	if err != nil {
		return driver.Block{}, d.wrap(call, err)
	}
	b := d.newBlock(driver.DeviceMemory, driver.Pooled, c.bytes[:size])
	b.chunk = c
	if err := space.add(b); err != nil {
		d.pool.offer(b, s.queue)
		d.pool.giveBack(b)
		return driver.Block{}, d.wrap(call, err)
	}
	return b.Block, s.push(task{call: call, run: func() error {
		return guard(func() error {
			if b.state.Load() == promised {
				poison(b.bytes)
				b.state.CompareAndSwap(promised, live)
			}
			return nil
		})
	}})
}

func (s *stream) Free(desc driver.Block) error {
	const call = "stream free"
	d := s.device
	b, err := d.own(desc)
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
	if !pool.offer(b, s.queue) {
		return d.wrap(call, fmt.Errorf("%#x is freed twice: %w", b.Addr, errInvalid))
	}
	whole := locate(b.Addr, b.Size, 1)
	return s.push(task{
		call:    call,
		run:     func() error { return d.touch([]operand{whole}, leaveAlone) },
		finally: func() { pool.retire(b) },
	})
}
