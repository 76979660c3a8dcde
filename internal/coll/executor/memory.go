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
	list                   hostList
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

// receivesOnDevice reports whether a neighbour's device memory is copied straight to the block's. A list cannot take a message.
func (b *block) receivesOnDevice() bool { return b.device.Size() > 0 && !b.device.IsList() }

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
	blocks  [schedule.Areas][]block

	outgoing, incoming []byte // empty, with the capacity for the messages of a round that are packed
	heap               []byte // backs those, and scratch in calls without a device; it is kept for the next call
}

func (l *lane) block(r schedule.Ref) *block { return &l.blocks[r.Area][r.Index] }

func roundUp(bytes int) int { return (bytes + align - 1) / align * align }

// open acquires the memory that the lane needs for the call, in which it packs so many bytes in each direction.
func (l *lane) open(outgoing, incoming int) (err error) {
	s := l.schedule
	l.state = betweenSlabs
	for area := range schedule.Areas {
		l.blocks[area] = slices.Grow(l.blocks[area][:0], s.Len(area))[:s.Len(area)]
	}
	if l.device != nil && l.folds {
		if l.stream, err = l.device.AcquireStream(); err != nil {
			return err
		}
	}
	if !l.carries {
		outgoing, incoming = 0, 0
	}
	temps := l.tempSpace()
	var heap []byte
	switch {
	case l.onBoard && !l.short:
		l.scratch, err = l.laneInWindow()
		heap = l.alignedHeap(outgoing + incoming)
	case l.stream != nil:
		l.scratch, err = l.stream.Scratch(offload.PinnedScratch, temps+l.copySpace())
		heap = l.alignedHeap(outgoing + incoming)
	default:
		scratch := temps
		if !l.onBoard {
			scratch += l.copySpace()
		}
		heap = l.alignedHeap(scratch + outgoing + incoming)
		l.scratch, heap = offload.BytesView(heap[:scratch]), heap[scratch:]
	}
	l.outgoing, l.incoming = heap[:0:outgoing], heap[outgoing:][:0:incoming]
	if err == nil && temps > 0 && l.stream != nil && l.wantsDeviceTemps() {
		l.temps, _ = l.stream.Alloc(temps) // on a full device, kernels read pinned memory
	}
	return err
}

// alignedHeap returns at least so many bytes of the lane's heap. That at least doubles when it grows, so that calls which each
// need a little more leave little garbage.
func (l *lane) alignedHeap(size int) []byte {
	if len(l.heap) < size+align {
		l.heap = make([]byte, max(size+align, 2*len(l.heap)))
	}
	return l.heap[-uintptr(unsafe.Pointer(&l.heap[0]))%align:]
}

// copySpace returns the bytes of the copies that a lane has on the host, of blocks of In and Out.
func (l *lane) copySpace() (bytes int) {
	if l.onBoard {
		return l.laneSize - l.resultsAt
	}
	for area, v := range [...]offload.View{schedule.In: l.call.Src, schedule.Out: l.call.Dst} {
		copied := v.OnDevice() && l.stream != nil || isHostList(v)
		for i := 0; copied && i < l.schedule.Blocks[area]; i++ {
			bytes += l.space(schedule.Ref{Area: schedule.Area(area), Index: i})
		}
	}
	return bytes
}

// wantsDeviceTemps reports whether the temporaries should have a copy on the device. Among neighbours, that
// keeps blocks of any size off the host.
func (l *lane) wantsDeviceTemps() bool {
	if l.neighbours == l.group.Size()-1 && l.call.OnDevice() && l.endpoint.Imports.Shares(offload.DeviceFor(l.call.Src, l.call.Dst)) {
		return l.side == offload.DeviceSide || l.call.Kernel == nil
	}
	return l.side == offload.DeviceSide && l.perSlab*l.width >= deviceTempFrom
}

// bind points the blocks at the lane's slab.
func (l *lane) bind() {
	at := 0
	for i := range l.schedule.Temps {
		ref := schedule.Ref{Area: schedule.Temp, Index: i}
		_, count := l.inSlab(ref, l.slab)
		b, width := l.block(ref), l.widthOf(ref)
		*b = block{host: l.scratch.Range(at, count*width), count: count}
		if l.temps.Size() > 0 {
			b.device = l.temps.Range(at, count*width)
		}
		at += l.space(ref)
	}
	if l.onBoard {
		l.bindToBoard()
		return
	}
	for area := range schedule.Temp {
		for i := range l.blocks[area] {
			ref := schedule.Ref{Area: area, Index: i}
			b, v := l.block(ref), l.ownPart(ref, l.slab)
			if isHostList(v) && v.Head().Size() == v.Size() {
				v = v.Head()
			}
			*b = block{host: v, count: v.Size() / max(l.widthOf(ref), 1)}
			switch {
			case v.OnDevice():
				b.host, b.device, b.deviceValid = l.scratch.Range(at, v.Size()), v, area == schedule.In
				at += l.space(ref)
			case v.IsList() && area == schedule.Out && l.packsInPlace(i):
				b.host, b.list = l.blocks[schedule.In][i].host, hostList{parts: v}
			case v.IsList():
				b.host, b.list = l.scratch.Range(at, v.Size()), hostList{parts: v, valid: area == schedule.In}
				at += l.space(ref)
			}
		}
	}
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
	if l.onBoard && l.stage.Device() != nil {
		return l.deliverOnDevice()
	}
	return nil
}

// release waits for the device, and releases what open acquired.
func (l *lane) release() (err error) {
	clear(l.blocks[schedule.In])
	clear(l.blocks[schedule.Out])
	if l.onBoard {
		l.scratch = offload.View{}
	}
	if l.stream != nil {
		err = errors.Join(l.stream.Free(l.temps), l.stream.Release())
		l.stream, l.temps = nil, offload.View{}
	}
	return err
}
