package executor

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

// Memory returns about how many bytes of host memory a rank needs, beyond its operands, to run a schedule whose
// blocks have the given size in bytes. That includes its records of the blocks and the messages.
func Memory(s *schedule.Schedule, p schedule.Pipeline, blockSize int, onDevice bool) int {
	slab, sharers := min(p.Slab, blockSize), len(s.Ranks())
	slabs, lanes := max((blockSize+p.Slab-1)/p.Slab, 1), p.Lanes
	if onDevice && sharers == 1 {
		lanes = p.DeviceLanes
	}
	inFlight := min(lanes*sharers, slabs)
	lanes = (inFlight + sharers - 1) / sharers

	var packedOut, packedIn, messages int
	sent := map[int]bool{}
	for _, r := range s.Rounds {
		out, sends := packing(r.Sends, slab, sharers > 1, sent)
		in, recvs := packing(r.Recvs, slab, false, nil)
		packedOut, packedIn, messages = max(packedOut, out), max(packedIn, in), max(messages, sends+recvs)
	}
	copies, ring, blocks := 0, 0, s.Len(schedule.In)+s.Len(schedule.Out)
	switch {
	case sharers > 1:
		copies, ring = s.Len(schedule.Out)+len(sent), inFlight*s.Blocks[schedule.In]
	case onDevice:
		copies = blocks
	}
	records := messages*int(unsafe.Sizeof(transfer{})) + (blocks+len(s.Temps))*int(unsafe.Sizeof(block{}))
	return ring*slab + lanes*((len(s.Temps)+copies)*roundUp(slab)+(packedOut+packedIn)*slab+records)
}

// packing returns how many blocks of some transfers are packed, and how many messages they are. With fromBoard, it adds
// the blocks of In to sent, and counts them as packed.
func packing(transfers []schedule.Transfer, slab int, fromBoard bool, sent map[int]bool) (packed, messages int) {
	for _, t := range transfers {
		together := len(t.Refs) > 1 && slab < schedule.UnpackedFrom
		for _, r := range t.Refs {
			isSource := fromBoard && r.Area == schedule.In
			if isSource {
				sent[r.Index] = true
			}
			if together || isSource {
				packed++
			}
		}
		messages++
		if !together {
			messages += max(len(t.Refs)-1, 0)
		}
	}
	return packed, messages
}
