package intranode

import (
	"context"
	"errors"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// chunks cuts the call's vectors, from some element on, into pieces of bounded size.
type chunks struct{ from, step, total int } // bytes

func (r *Reducer) chunksFrom(first int) chunks {
	c := &r.group.Call
	width := c.Kernel.Type.Size
	return chunks{first * width, min(max(r.limits.chunk/width, 1)*width, c.Src.Size()), c.Src.Size()}
}

func (c chunks) count() int { return (c.total - c.from + c.step - 1) / c.step }

// of returns chunk i of v, or nothing if v is empty or has no such chunk.
func (c chunks) of(v offload.View, i int) offload.View {
	at := c.from + i*c.step
	if v.Size() == 0 || at >= c.total {
		return offload.View{}
	}
	return v.Range(at, min(c.step, c.total-at))
}

// throughDevice is launch for a call in which some operands cannot be lent. Their ranks
// copy them to and from device memory that can. It returns how many elements are done.
func (r *Reducer) throughDevice(ctx context.Context, d *offload.Device, own costmodel.Costs) (done int, err error) {
	c, cut := &r.group.Call, r.chunksFrom(0)
	var unused loan
	stageSrc, stageDst := !r.lend(d, c.Src, &unused), !r.lend(d, c.Dst, &unused)
	var stream *offload.SyncStream
	var room offload.View
	if stageSrc || stageDst {
		if stream, err = d.AcquireStream(); err != nil {
			return 0, err
		}
		defer func() {
			if err != nil && !errors.Is(err, errRefused) {
				// A launcher may still be writing to the room.
				err = r.group.Fail(err)
				r.AwaitUntouched()
			}
			if returnErr := stream.Release(); returnErr != nil {
				err = returnErr
			}
		}()
		if room, err = stream.Scratch(offload.DeviceScratch, cut.step); err != nil {
			return 0, err
		}
	}
	for i := range cut.count() {
		dst, src := cut.of(c.Dst, i), cut.of(c.Src, i)
		if stageSrc {
			src = room.Range(0, src.Size())
			err = stream.Copy(src, cut.of(c.Src, i))
		}
		if stageDst {
			dst = room.Range(0, dst.Size())
		}
		if err == nil && stream != nil {
			err = stream.Wait()
		}
		if err == nil {
			err = r.launchChunk(ctx, d, own, dst, src)
		}
		if err == nil && stageDst {
			err = stream.Copy(cut.of(c.Dst, i), dst)
		}
		if err != nil {
			return done, err
		}
		done += src.Size() / c.Kernel.Type.Size
	}
	return done, nil
}

func (r *Reducer) launchChunk(ctx context.Context, d *offload.Device, own costmodel.Costs, dst, src offload.View) error {
	if err := r.group.Check(ctx); err != nil {
		return err
	}
	lent, err := r.cast(ctx, d, own, dst, src)
	if err != nil {
		return err
	}
	if !lent {
		return errRefused
	}
	return r.launch(ctx, d, dst, src)
}

// shuttle carries every other chunk between a device and pinned memory, while the host
// works on the chunk of the other.
type shuttle struct {
	stream *offload.SyncStream
	room   offload.View
}

// fetch starts bringing a chunk of a source to the host, unless it is there.
func (s *shuttle) fetch(src offload.View) error {
	if !src.OnDevice() {
		return nil
	}
	return s.stream.Copy(s.onHost(src), src)
}

func (s *shuttle) onHost(v offload.View) offload.View {
	if v.OnDevice() {
		return s.room.Range(0, v.Size())
	}
	return v
}

// throughHost is staged, from some element on, for a call in which some operands may be on
// a device.
func (r *Reducer) throughHost(ctx context.Context, d *offload.Device, first int) (err error) {
	c, cut := &r.group.Call, r.chunksFrom(first)
	r.algorithm = r.chooseAlgorithm()
	var shuttles [2]shuttle
	defer func() {
		for _, s := range shuttles {
			if s.stream != nil {
				err = errors.Join(err, s.stream.Release())
			}
		}
	}()
	for i := 0; i < min(len(shuttles), cut.count()) && (c.Src.OnDevice() || c.Dst.OnDevice()); i++ {
		s := &shuttles[i]
		if s.stream, err = d.AcquireStream(); err != nil {
			return err
		}
		if s.room, err = s.stream.Scratch(offload.PinnedScratch, cut.step); err != nil {
			return err
		}
		if err = s.fetch(cut.of(c.Src, i)); err != nil {
			return err
		}
	}
	for i := range cut.count() {
		s := &shuttles[i%len(shuttles)]
		dst, src := cut.of(c.Dst, i), cut.of(c.Src, i)
		if err = r.group.Check(ctx); err == nil && s.stream != nil {
			err = s.stream.Wait()
		}
		if err == nil {
			err = r.staged(ctx, s.onHost(dst).Pointer(), s.onHost(src).Pointer(), src.Size()/c.Kernel.Type.Size)
		}
		if err == nil && dst.OnDevice() {
			err = s.stream.Copy(dst, s.onHost(dst))
		}
		if err == nil {
			err = s.fetch(cut.of(c.Src, i+len(shuttles)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
