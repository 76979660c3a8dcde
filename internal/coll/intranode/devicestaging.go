package intranode

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// chunking divides the bytes of a call's vectors, from an offset on, into chunks of bounded size.
type chunking struct{ from, step, total int }

func (r *Runner) chunksFrom(c *call.Call, firstElement int) chunking {
	width := c.Kernel.Type.Size
	return chunking{firstElement * width, min(max(r.limits.chunk/width, 1)*width, c.Src.Size()), c.Src.Size()}
}

func (c chunking) count() int { return (c.total - c.from + c.step - 1) / c.step }

// of returns chunk i of v, or an empty view if v is empty or has no such chunk.
func (c chunking) of(v offload.View, i int) offload.View {
	at := c.from + i*c.step
	if v.Size() == 0 || at >= c.total {
		return offload.View{}
	}
	return v.Range(at, min(c.step, c.total-at))
}

// stageOnDevice reduces with kernels although some operands cannot be exported. Their ranks copy
// them, a chunk at a time, to and from scratch memory that can be. If the path is Declined, done
// says how many elements had been reduced before a chunk could not be mapped.
func (r *Runner) stageOnDevice(ctx context.Context, c *call.Call, d *offload.Device, own costmodel.Costs) (path Path, done int, err error) {
	chunks := r.chunksFrom(c, 0)
	var unused export
	stageSrc, stageDst := !r.export(d, c.Src, &unused), !r.export(d, c.Dst, &unused)
	var stream *offload.SyncStream
	var scratch offload.View
	if stageSrc || stageDst {
		if stream, err = d.AcquireStream(); err != nil {
			return path, 0, err
		}
		defer func() {
			if err != nil {
				// A leader may still be writing to the scratch memory.
				err = r.cfg.Comm.Fail(err)
				r.AwaitAccesses()
			}
			if releaseErr := stream.Release(); releaseErr != nil {
				err = releaseErr
			}
		}()
		if scratch, err = stream.Scratch(offload.DeviceScratch, chunks.step); err != nil {
			return path, 0, err
		}
	}
	for i := range chunks.count() {
		dst, src := chunks.of(c.Dst, i), chunks.of(c.Src, i)
		if stageSrc {
			src = scratch.Range(0, src.Size())
			err = stream.Copy(src, chunks.of(c.Src, i))
		}
		if stageDst {
			dst = scratch.Range(0, dst.Size())
		}
		if err == nil && stream != nil {
			err = stream.Wait()
		}
		if err == nil {
			path, err = r.launchChunk(ctx, c, d, own, dst, src)
		}
		if err == nil && path != Declined && stageDst {
			err = stream.Copy(chunks.of(c.Dst, i), dst)
		}
		if err != nil || path == Declined {
			break
		}
		done += src.Size() / c.Kernel.Type.Size
	}
	return path, done, err
}

func (r *Runner) launchChunk(ctx context.Context, c *call.Call, d *offload.Device, own costmodel.Costs, dst, src offload.View) (Path, error) {
	if err := r.cfg.Comm.Check(ctx); err != nil {
		return Declined, err
	}
	r.propose(d, own, dst, src)
	if err := r.laterRound(ctx, c); err != nil || !r.allExported() {
		return Declined, err
	}
	return r.launch(ctx, c, d, dst, src)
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

// stageOnHost reduces on the host, from some element on, operands that may be in device memory.
func (r *Runner) stageOnHost(ctx context.Context, c *call.Call, d *offload.Device, firstElement int) (path Path, err error) {
	chunks := r.chunksFrom(c, firstElement)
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
