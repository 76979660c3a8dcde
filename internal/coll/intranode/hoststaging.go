package intranode

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
)

// chunking divides the bytes of a call's vectors into chunks of bounded size.
type chunking struct{ step, total int }

func (c chunking) count() int { return (c.total + c.step - 1) / c.step }

// of returns chunk i of v, or an empty view if v is empty or has no such chunk.
func (c chunking) of(v offload.View, i int) offload.View {
	at := i * c.step
	if v.Size() == 0 || at >= c.total {
		return offload.View{}
	}
	return v.Range(at, min(c.step, c.total-at))
}

// pinnedBuffer is one of the two buffers through which stageOnHost moves chunks. The device copies
// to and from one of them while the host works on the other.
type pinnedBuffer struct {
	stream  *offload.SyncStream
	scratch offload.View
}

// download starts copying a chunk of a source to the host, unless it is there already.
func (b *pinnedBuffer) download(src offload.View) error {
	if !src.OnDevice() {
		return nil
	}
	return b.stream.Copy(b.onHost(src), src)
}

// onHost returns the host memory that stands for a chunk of an operand.
func (b *pinnedBuffer) onHost(v offload.View) offload.View {
	if v.OnDevice() {
		return b.scratch.Range(0, v.Size())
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
		if b.scratch, err = b.stream.Scratch(offload.PinnedScratch, chunks.step); err != nil {
			return path, err
		}
		if err = b.download(chunks.of(c.Src, i)); err != nil {
			return path, err
		}
	}
	for i := 0; i < chunks.count() && err == nil; i++ {
		b := &buffers[i%len(buffers)]
		dst, src := chunks.of(c.Dst, i), chunks.of(c.Src, i)
		err = r.cfg.Comm.Check(ctx)
		if err == nil && b.stream != nil {
			err = b.stream.Wait()
		}
		if err == nil {
			path, err = r.staged(ctx, c, b.onHost(dst).Pointer(), b.onHost(src).Pointer(), src.Size()/c.Kernel.Type.Size)
		}
		if err == nil && dst.OnDevice() {
			err = b.stream.Copy(dst, b.onHost(dst))
		}
		if err == nil {
			err = b.download(chunks.of(c.Src, i+len(buffers)))
		}
	}
	return path, err
}

func (r *Runner) chunksOf(c *call.Call) chunking {
	return chunking{min(max(r.limits.chunk/c.Type.Size, 1)*c.Type.Size, c.Src.Size()), c.Src.Size()}
}

// Staging returns how the device operands of a call reach the host if a stream is held for it, or nil if a schedule
// then runs the call. Any goroutine may call it.
func (r *Runner) Staging(c *call.Call) *offload.Staging {
	if !r.fits(c) || !reduces(c.Kind) {
		return nil
	}
	staging := offload.NewStaging(max(r.chunksOf(c).step, 1))
	staging.Add(c.Dst, c.Src)
	return staging
}

// relayOnHost is stageOnHost for a call whose copies have been queued already.
func (r *Runner) relayOnHost(ctx context.Context, c *call.Call, chunks chunking) (path Path, err error) {
	for i := 0; i < chunks.count() && err == nil; i++ {
		err = r.cfg.Comm.Check(ctx)
		if err == nil && c.OnDevice() {
			err = c.Relay.Await(i)
		}
		if err == nil {
			dst, src := chunks.of(c.Dst, i), chunks.of(c.Src, i)
			dst, src = c.Relay.OnHost(dst, 0, i*chunks.step), c.Relay.OnHost(src, 0, i*chunks.step)
			path, err = r.staged(ctx, c, dst.Pointer(), src.Pointer(), src.Size()/c.Type.Size)
		}
		if err == nil {
			c.Relay.Release(i + 1)
		}
	}
	return path, err
}
