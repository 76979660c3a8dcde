package executor

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

// hostList is where a block lies that is several parts of a list on the host. The host folds such a block where it is.
// Messages and kernels need it in one piece, so for them it is packed into the block's host view.
type hostList struct {
	parts         offload.View // empty for any other block
	valid, packed bool         // whether the parts, and the host view, hold the block's latest contents
}

func isHostList(v offload.View) bool { return v.IsList() && !v.OnDevice() }

// unpacked returns where the host reads the block.
func (b *block) unpacked() offload.View {
	if b.list.valid {
		return b.list.parts
	}
	return b.host
}

// writeUnpacked returns where the host writes the block.
func (b *block) writeUnpacked() offload.View {
	b.list.valid, b.list.packed = b.list.parts.Size() > 0, false
	return b.unpacked()
}

// pack makes the host view hold the block's contents, if they are in a list.
func (b *block) pack() {
	if b.list.valid && !b.list.packed {
		offload.CopyOnHost(b.host, b.list.parts, false)
		b.list.packed = true
	}
}

// writePacked notes that a message or a kernel writes the block in one piece.
func (b *block) writePacked() { b.list.valid, b.list.packed = false, true }

// packsInPlace reports whether a block of Out is packed where the same block of In is, so that less memory passes through the
// cache. Only an allreduce has lists, and every schedule of one can run in place.
func (l *lane) packsInPlace(i int) bool {
	return slices.Equal(l.own(schedule.In), l.own(schedule.Out)) && l.blocks[schedule.In][i].list.valid
}

// unpackResult copies to their lists those blocks of the previous slab's result that are only packed. The lane's device is idle.
func (l *lane) unpackResult() {
	for i := range l.blocks[schedule.Out] {
		if b := &l.blocks[schedule.Out][i]; b.list.parts.Size() > 0 && !b.list.valid {
			offload.CopyOnHost(b.list.parts, b.host, false)
		}
	}
}
