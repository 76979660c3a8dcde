package executor

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

const (
	align = 64
	// deviceTempFrom is the size from which a temporary is worth copying to the device. A
	// kernel reads smaller ones where they are, in pinned memory.
	deviceTempFrom = 128 << 10
)

// block is one slab of a block of the schedule. Messages need it on the host and kernels
// may need it on the device, so it can have a copy on each side.
type block struct {
	host, device           offload.View // device is empty unless there are two copies
	hostValid, deviceValid bool         // which of two copies hold the latest contents
	count                  int
}

func (b *block) writtenOnHost()   { b.hostValid, b.deviceValid = true, false }
func (b *block) writtenByDevice() { b.hostValid, b.deviceValid = false, true }

// latest returns the copy that holds the block's contents, the device's if both do.
func (b *block) latest() offload.View {
	if b.deviceValid && b.device.Size() > 0 {
		return b.device
	}
	return b.host
}

func (b *block) forDevice() offload.View {
	if b.device.Size() > 0 {
		return b.device
	}
	return b.host
}

// memory is what a lane holds during a call.
type memory struct {
	stream  *offload.SyncStream // nil unless the call has a device
	scratch offload.View        // on the host: pinned if there is a stream
	temps   offload.View        // on the device, from the stream's pool
	heap    []byte              // backs scratch in calls without a device
	blocks  [schedule.Areas][]block
}

func (l *lane) block(r schedule.Ref) *block { return &l.blocks[r.Area][r.Index] }

func roundUp(bytes int) int { return (bytes + align - 1) / align * align }

func (l *lane) tempWidth(t schedule.TempBlock) int {
	if t.Partial && l.width > 0 {
		return l.call.Kernel.PartialSize
	}
	return l.width
}

// open acquires the memory that the lane needs for the call.
func (l *lane) open() (err error) {
	s, c := l.schedule, &l.call
	l.state = betweenSlabs
	for area, n := range [...]int{s.Blocks[schedule.In], s.Blocks[schedule.Out], len(s.Temps)} {
		l.blocks[area] = slices.Grow(l.blocks[area][:0], n)[:n]
	}
	temps := 0
	for _, t := range s.Temps {
		temps += l.space(t.Like, l.tempWidth(t))
	}
	if l.device == nil {
		if len(l.heap) < temps+align {
			l.heap = make([]byte, temps+align)
		}
		skip := int(-uintptr(unsafe.Pointer(&l.heap[0])) % align)
		l.scratch = offload.BytesView(l.heap[skip:])
		return nil
	}
	if l.stream, err = l.device.AcquireStream(); err != nil {
		return err
	}
	hostCopies := 0
	for area, v := range [...]offload.View{schedule.In: c.Src, schedule.Out: c.Dst} {
		for i := 0; v.OnDevice() && i < s.Blocks[area]; i++ {
			hostCopies += l.space(schedule.Ref{Area: schedule.Area(area), Index: i}, l.width)
		}
	}
	if l.scratch, err = l.stream.Scratch(offload.PinnedScratch, temps+hostCopies); err != nil {
		return err
	}
	if temps > 0 && l.wantsDeviceTemps() {
		l.temps, _ = l.stream.Alloc(temps) // on a full device, kernels read pinned memory
	}
	return nil
}

// wantsDeviceTemps reports whether the temporaries should have a copy on the device. Among neighbours, that
// keeps blocks of any size off the host.
func (l *lane) wantsDeviceTemps() bool {
	if l.neighbours == l.group.Size()-1 && l.call.OnDevice() {
		return l.side == offload.DeviceSide || l.call.Kernel == nil
	}
	return l.side == offload.DeviceSide && l.perSlab*l.width >= deviceTempFrom
}

// bind points the blocks at the lane's slab.
func (l *lane) bind() {
	c, at := &l.call, 0
	take := func(from offload.View, count, width int) offload.View { return from.Range(at, count*width) }
	for i, t := range l.schedule.Temps {
		_, count := l.extent(t.Like)
		width := l.tempWidth(t)
		b := &l.blocks[schedule.Temp][i]
		*b = block{host: take(l.scratch, count, width), count: count}
		if l.temps.Size() > 0 {
			b.device = take(l.temps, count, width)
		}
		at += l.space(t.Like, width)
	}
	for area, v := range [...]offload.View{schedule.In: c.Src, schedule.Out: c.Dst} {
		for i := range l.blocks[area] {
			ref := schedule.Ref{Area: schedule.Area(area), Index: i}
			b := l.block(ref)
			first, count := l.extent(ref)
			if v.Size() == 0 {
				*b = block{}
				continue
			}
			*b = block{host: v.Range(first*l.width, count*l.width), count: count}
			if v.OnDevice() && c.Relay != nil {
				b.host = l.relayed(ref, count)
			} else if v.OnDevice() {
				b.host, b.device, b.deviceValid = take(l.scratch, count, l.width), b.host, ref.Area == schedule.In
				at += l.space(ref, l.width)
			}
		}
	}
}

// extent returns the elements of its operand that a block has in the lane's slab.
func (l *lane) extent(r schedule.Ref) (first, count int) {
	e := l.extents[r.Area][r.Index]
	skip := min(l.slab*l.perSlab, e.count)
	return e.first + skip, min(l.perSlab, e.count-skip)
}

// space returns how many bytes are enough for any slab of a block as long as r.
func (l *lane) space(r schedule.Ref, width int) int {
	return roundUp(min(l.perSlab, l.extents[r.Area][r.Index].count) * width)
}

func (l *lane) deviceIdle() (bool, error) {
	if l.stream == nil {
		return true, nil
	}
	return l.stream.Done()
}

func (l *lane) toHost(b *block) error {
	if b.device.Size() == 0 || b.hostValid || !b.deviceValid {
		return nil
	}
	b.hostValid = true
	return l.stream.Copy(b.host, b.device)
}

func (l *lane) toDevice(b *block) error {
	if b.device.Size() == 0 || b.deviceValid || !b.hostValid {
		return nil
	}
	b.deviceValid = true
	return l.stream.Copy(b.device, b.host)
}

// uploadResult copies to the device those blocks of a device result that were made on the host.
func (l *lane) uploadResult() error {
	if l.stream == nil {
		return nil
	}
	for i := range l.blocks[schedule.Out] {
		if err := l.toDevice(&l.blocks[schedule.Out][i]); err != nil {
			return err
		}
	}
	return nil
}

// release waits for the device, and releases what open acquired.
func (l *lane) release() (err error) {
	clear(l.blocks[schedule.In])
	clear(l.blocks[schedule.Out])
	if l.stream != nil {
		err = errors.Join(l.stream.Free(l.temps), l.stream.Release())
		l.stream, l.temps = nil, offload.View{}
	}
	return err
}
