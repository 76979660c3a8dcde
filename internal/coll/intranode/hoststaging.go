package intranode

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
)

// chunking divides the elements of a call's vectors into chunks of bounded size.
type chunking struct{ step, total int }

func (c chunking) count() int { return (c.total + c.step - 1) / c.step }

// of returns the elements of chunk i, which are none if there is no such chunk.
func (c chunking) of(i int) (first, count int) {
	first = min(i*c.step, c.total)
	return first, min(c.step, c.total-first)
}

// pinnedBuffer is one of the two buffers through which stageOnHost moves chunks. The device copies
// to and from one of them while the host works on the other.
type pinnedBuffer struct {
	stream   *offload.SyncStream
	scratch  offload.View
	resultAt int // 0 if the result overwrites the source
}

// download starts copying a chunk of a source to the host, unless it is there already.
func (b *pinnedBuffer) download(c *call.Call, chunks chunking, i int) error {
	_, src := c.Parts(chunks.of(i))
	if !src.OnDevice() || src.Size() == 0 {
		return nil
	}
	return b.stream.Copy(b.onHost(src, 0), src)
}

// onHost returns the host memory that stands for a chunk of an operand, whose copy would be at an offset.
func (b *pinnedBuffer) onHost(v offload.View, at int) offload.View {
	if v.OnDevice() {
		return b.scratch.Range(at, v.Size())
	}
	return v
}

// stageOnHost reduces on the host operands that may be in device memory.
func (r *Runner) stageOnHost(ctx context.Context, c *call.Call, d *offload.Device) (path Path, err error) {
	chunks := r.chunksOf(c)
	if c.Relay != nil {
		return r.relayOnHost(ctx, c, chunks)
	}
	var buffers [2]pinnedBuffer
	defer func() {
		for _, b := range buffers {
			if b.stream != nil {
				err = errors.Join(err, b.stream.Release())
			}
		}
	}()
	for i := 0; i < min(len(buffers), chunks.count()) && c.OnDevice(); i++ {
		b := &buffers[i]
		if b.stream, err = d.AcquireStream(); err != nil {
			return path, err
		}
		if c.Kernel.IsWide() {
			b.resultAt = (chunks.step*c.Width() + cacheLine - 1) / cacheLine * cacheLine
		}
		if b.scratch, err = b.stream.Scratch(offload.PinnedScratch, b.resultAt+chunks.step*c.ResultWidth()); err != nil {
			return path, err
		}
		if err = b.download(c, chunks, i); err != nil {
			return path, err
		}
	}
	for i := 0; i < chunks.count() && err == nil; i++ {
		b := &buffers[i%len(buffers)]
		first, count := chunks.of(i)
		dst, src := c.Parts(first, count)
		err = r.cfg.Comm.Check(ctx)
		if err == nil && b.stream != nil {
			err = b.stream.Wait()
		}
		if err == nil {
			path, err = r.staged(ctx, c, b.onHost(dst, b.resultAt), b.onHost(src, 0), count)
		}
		if err == nil && dst.OnDevice() {
			err = b.stream.Copy(dst, b.onHost(dst, b.resultAt))
		}
		if err == nil {
			err = b.download(c, chunks, i+len(buffers))
		}
	}
	return path, err
}

func (r *Runner) chunksOf(c *call.Call) chunking {
	return chunking{max(min(r.limits.chunk/c.ResultWidth(), c.Count), 1), c.Count}
}

// Staging returns how the device operands of a call reach the host if a stream is held for it, or nil if a schedule
// then runs the call. Any goroutine may call it.
func (r *Runner) Staging(c *call.Call) *offload.Staging {
	if !r.fits(c) || !reduces(c.Kind) {
		return nil
	}
	return c.Staging(r.chunksOf(c).step)
}

// relayOnHost is stageOnHost for a call whose copies have been queued already.
func (r *Runner) relayOnHost(ctx context.Context, c *call.Call, chunks chunking) (path Path, err error) {
	for i := 0; i < chunks.count() && err == nil; i++ {
		err = r.cfg.Comm.Check(ctx)
		if err == nil && c.OnDevice() {
			err = c.Relay.Await(i)
		}
		if err == nil {
			first, count := chunks.of(i)
			dst, src := c.RelayedParts(first, count)
			path, err = r.staged(ctx, c, dst, src, count)
		}
		if err == nil {
			c.Relay.Release(i + 1)
		}
	}
	return path, err
}
