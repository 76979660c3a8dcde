//go:build amd64 || arm64

package opencl

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// headroom is a range of addresses, with no memory behind it, that is reserved before a runtime is loaded.
//
// NVIDIA's clSVMFree unmaps a block, and later maps over its addresses. That destroys whatever another thread has mapped
// there meanwhile, such as a stack. Linux hands out the highest free addresses first, and those of the headroom are above the
// runtime's. So some of them are left free during that call, and such a mapping goes there.
type headroom struct {
	rest   span   // empty if there is none, as under a limit on the address space
	filled []span // the gaps that were above it, which the runtime would have taken
}

type span struct {
	start unsafe.Pointer
	size  uintptr
}

const (
	headroomSize = 1 << 40
	headroomStep = 1 << 30
	leastGap     = 32 << 20 // the runtime reserves no fewer addresses at a time
	maxFilled    = 1024     // where Linux is set to hand out rising addresses, no gap would be the last
	unbacked     = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
)

// reserve reports whether it could reserve the span, at its start if it has one.
func (s *span) reserve() bool {
	flags := unbacked
	if s.start != nil {
		flags |= unix.MAP_FIXED_NOREPLACE
	}
	start, err := unix.MmapPtr(-1, 0, s.start, s.size, unix.PROT_NONE, flags)
	if err == nil {
		s.start = start
	}
	return err == nil
}

func (s span) release() {
	_ = unix.MunmapPtr(s.start, s.size) // it fails only for an empty span
}

func reserveHeadroom() headroom {
	h := headroom{rest: span{size: headroomSize}}
	if !h.rest.reserve() {
		return headroom{}
	}
	for gap := (span{size: leastGap}); gap.reserve(); gap.start = nil {
		h.filled = append(h.filled, gap)
		if uintptr(gap.start) < uintptr(h.rest.start) || len(h.filled) == maxFilled {
			break
		}
	}
	return h
}

// vacate calls f while more addresses are free than a block of the given size has. They are the lowest of the headroom, so if
// others take some, the rest is still above any block.
func (h *headroom) vacate(size int, f func()) {
	if h.rest.size == 0 {
		f()
		return
	}
	part := span{h.rest.start, min(uintptr(size/headroomStep+2)*headroomStep, h.rest.size)}
	part.release()
	f()
	if !part.reserve() {
		h.rest = span{unsafe.Add(part.start, part.size), h.rest.size - part.size}
	}
}

func (h *headroom) release() {
	for _, s := range append(h.filled, h.rest) {
		s.release()
	}
	*h = headroom{}
}
