package offload

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

const (
	// defaultPoolDivisor gives the pool's limit until SetPoolLimit is called: the pool keeps up to
	// 1/16 of the device's memory when it is not in use.
	defaultPoolDivisor = 16

	blockAlign = 256
	// Chunks are multiples of chunkStep, which is a GPU's page. One has space for blocksInChunk blocks like
	// the one that it is made for, as far as those fit in sharedChunk.
	chunkStep     = 2 << 20
	blocksInChunk = 8
	sharedChunk   = 32 << 20
	// A block is not taken from a larger chunk that is over maxWaste times its size, since it would keep all
	// of that from being released.
	maxWaste = 16
)

// pool is a device's stream-ordered allocator. Its chunks are plain allocations, so neighbours map each of them
// once, however many blocks it has held. Taking and freeing a block calls no driver, unless the pool has to grow.
//
// A freed block can be used again at once by the stream that freed it, and by streams that have waited for
// that point. Others get it when the point is known to have been reached. So no stream ever waits for another.
type pool struct {
	mu sync.Mutex
	heap
	limit    int64
	overfull atomic.Bool // a chunk may be idle, or become so, while the pool is over its limit
	outgrown atomic.Bool // the pool has grown past its limit since an allocation last trimmed it
}

func roundUp(size, step int) int { return (size + step - 1) / step * step }

// allocPooled returns memory for the next work on s, or for any work if s is nil.
func (d *Device) allocPooled(s *Stream, size int) (View, error) {
	if size == 0 {
		return d.register(&allocation{mem: driver.Allocation{Kind: driver.DeviceMemory}}), nil
	}
	b, err := d.takeBlock(s, roundUp(size, blockAlign))
	if err != nil {
		return View{}, d.allocError(driver.DeviceMemory, size, err)
	}
	mem := driver.Allocation{Addr: b.Addr(), Size: size, Kind: driver.DeviceMemory, Origin: driver.Allocated}
	return d.register(&allocation{mem: mem, root: b.owner, block: b}), nil
}

func (d *Device) takeBlock(s *Stream, size int) (*block, error) {
	p, maxChunk := &d.pool, max(sharedChunk, maxWaste*size)
	if b := p.take(s, size, maxChunk); b != nil {
		return b, nil
	}
	p.catchUp()
	if b := p.take(s, size, maxChunk); b != nil {
		return b, nil
	}
	least := roundUp(size, chunkStep)
	usual := max(least, min(roundUp(blocksInChunk*size, chunkStep), sharedChunk))
	mem, err := d.drv.Alloc(driver.DeviceMemory, usual)
	if errors.Is(err, driver.ErrOutOfMemory) {
		if b := p.take(s, size, math.MaxInt); b != nil {
			return b, nil
		}
		mem, err = d.drv.Alloc(driver.DeviceMemory, least)
	}
	if err != nil {
		return nil, err
	}
	chunk := d.registerRoot(&allocation{mem: mem, isChunk: true})
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.grow(chunk, size)
	p.outgrown.Store(p.reserved > p.limit)
	return b, nil
}

func (p *pool) take(s *Stream, size, maxChunk int) *block {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heap.take(s, size, maxChunk)
}

func (p *pool) give(b *block, after use) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.heap.give(b, after)
	if p.reserved > p.limit {
		p.overfull.Store(true)
	}
}

// catchUp asks the streams that have freed blocks how far they are, without waiting, and reports whether
// all free blocks are idle.
func (p *pool) catchUp() (allIdle bool) {
	settle := func() []*Stream {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.settle()
	}
	for _, s := range settle() {
		s.noteProgress()
	}
	return len(settle()) == 0
}

// limitPool trims the pool to its limit after a wait for a stream. While a stream waits for a collective the
// driver cannot release anything, so that is left to a later wait.
func (d *Device) limitPool() {
	if p := &d.pool; p.overfull.Load() && !d.waitsForPeer() {
		d.trimInPassing(math.MaxInt64)
	}
}

// releaseOutgrown starts trimming a pool that has grown past its limit. A program that never synchronises
// a stream would otherwise keep every chunk that has become too small for it. The caller holds no stream's lock.
func (d *Device) releaseOutgrown() {
	if p := &d.pool; p.outgrown.Load() && !d.waitsForPeer() && p.outgrown.Swap(false) {
		p.catchUp()
		d.trimPool(math.MaxInt64)
	}
}

// trimInPassing trims the pool for a caller that must not wait for other streams to finish.
func (d *Device) trimInPassing(keep int64) {
	if done := d.trimPool(keep); done != nil {
		ctx, cancel := context.WithTimeout(context.Background(), trimWait)
		defer cancel()
		d.awaitUnlessBlocked(ctx, done.Load)
	}
}

// trimPool starts releasing idle chunks until the pool holds at most keep bytes, and at most its limit. The
// result is set when that is done, and is nil if there is nothing to release.
func (d *Device) trimPool(keep int64) *atomic.Bool {
	p := &d.pool
	p.mu.Lock()
	pending := p.settle()
	chunks := p.shrink(min(keep, p.limit))
	p.overfull.Store(p.reserved > p.limit && len(pending) > 0)
	p.mu.Unlock()
	if len(chunks) == 0 {
		return nil
	}
	done := new(atomic.Bool)
	d.releaseLater(func() {
		defer done.Store(true)
		for _, chunk := range chunks {
			_ = Free(chunk) // the device may be closing, and have freed it
		}
	})
	return done
}

// withRoom calls alloc. If the device is full, it makes what room it can and calls alloc again. For that
// it waits, for at most roomWait, for the frees that are under way.
func (d *Device) withRoom(size int, alloc func() (View, error)) (View, error) {
	v, err := alloc()
	if !errors.Is(err, driver.ErrOutOfMemory) || int64(size) > d.info.Memory {
		return v, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), roomWait)
	defer cancel()
	// After a timeout, there may still be enough room.
	_ = poll(ctx, condition(func() bool { return d.pool.catchUp() || d.waitsForPeer() }))
	d.trimInPassing(0)
	_ = poll(ctx, condition(func() bool { return d.pendingReleases.Load() == 0 }))
	return alloc()
}

// Alloc returns device memory for work that is ordered after this point of the stream.
func (s *Stream) Alloc(size int) (View, error) {
	defer s.device.releaseOutgrown()
	return s.device.withRoom(size, func() (View, error) {
		if err := s.begin(); err != nil {
			return View{}, err
		}
		defer s.end()
		v, err := s.allocPooled(size)
		if err == nil {
			err = s.recordUse(v)
		}
		return v, err
	})
}

// allocPooled and freePooled are the part of hostQueue that uses the pool. The caller holds s.mu.

func (s *Stream) allocPooled(size int) (View, error) {
	if s.capture != 0 {
		return View{}, notCapturable("memory from the pool, which AllocAsync and a copy between overlapping ranges take")
	}
	return s.device.allocPooled(s, size)
}

func (s *Stream) freePooled(a *allocation) {
	removeFrom(s.device, s.device.live, a)
	s.device.pool.give(a.block, use{s, s.queued.Add(1)})
}

// Pool returns the stream-ordered pool's bytes in use, bytes held, and limit.
func (d *Device) Pool() (used, reserved, limit int64, err error) {
	if d.guard.Closed() {
		return 0, 0, 0, ErrClosed
	}
	p := &d.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.used, p.reserved, p.limit, nil
}

// SetPoolLimit sets how many bytes the pool keeps when they are not in use.
func (d *Device) SetPoolLimit(bytes int64) error {
	d.pool.mu.Lock()
	d.pool.limit = bytes
	d.pool.mu.Unlock()
	return d.TrimPool(bytes)
}

// TrimPool gives unused pool memory back until at most keep bytes are held.
func (d *Device) TrimPool(keep int64) error {
	if !d.guard.Acquire() {
		return ErrClosed
	}
	defer d.guard.Release()
	d.pool.catchUp()
	if done := d.trimPool(keep); done != nil {
		d.awaitUnlessBlocked(context.Background(), done.Load)
	}
	return nil
}
