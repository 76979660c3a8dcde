package offload

import (
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// depth is how many slabs a pipeline keeps in flight.
const depth = 3

// staging says how an operand gets to or from the side that does the work.
type staging uint8

const (
	inPlace  staging = iota // that side accesses it directly
	byHost                  // the host copies between it and a slab
	byDevice                // the device copies between it and a slab
)

type operand struct {
	view    View
	width   int // bytes per element
	place   costmodel.Place
	staging staging
	at      int // where its part of a slab starts
}

// work describes one copy or fold, cut into pieces whose staged operands fit in a slab. It does
// not change once its first task is queued, except for located and walk, which only tasks use.
type work struct {
	counters *counters
	seq      uint64       // the operation's number on its stream
	kernel   *fold.Kernel // nil for a copy, whose elements are bytes
	pass     fold.Pass
	count    int
	operands []operand // destinations, then sources
	dsts     int

	perPiece int
	slabs    View
	slabSize int
	located  []View
	walk     Walk
}

// place says where v is, from d's point of view.
func (d *Device) place(v View) costmodel.Place {
	kind := v.Kind()
	switch {
	case v.IsList():
		return d.placeOfList(v.owner.list)
	case kind == driver.DeviceMemory && v.Device() != d && (v.owner.mem.Origin == driver.Unshared || !d.Reaches(v.Device())):
		return costmodel.Foreign
	case !d.sameContext(v.Device()):
		return costmodel.Pageable
	case kind == driver.PinnedMemory:
		return costmodel.Pinned
	}
	return costmodel.Resident
}

// init describes an operation on s. It reuses w's slices and keeps its sequence number.
func (w *work) init(s *streamCore, k *fold.Kernel, pass fold.Pass, dsts, srcs []View) {
	dstWidth, srcWidth := 1, 1
	if k != nil {
		dstWidth, srcWidth = k.Widths(pass)
	}
	count := srcs[0].size / srcWidth
	*w = work{
		counters: s.counters, kernel: k, pass: pass, count: count, perPiece: count, dsts: len(dsts),
		seq: w.seq, operands: w.operands[:0], located: w.located[:0], walk: w.walk,
	}
	for _, v := range dsts {
		w.operands = append(w.operands, operand{view: v, width: dstWidth, place: s.device.place(v)})
	}
	for _, v := range srcs {
		w.operands = append(w.operands, operand{view: v, width: srcWidth, place: s.device.place(v)})
	}
}

// dropOperands keeps a description that will be reused from holding the caller's memory alive.
func (w *work) dropOperands() {
	clear(w.operands)
	clear(w.located)
}

// assignStaging sets each operand's staging from its place, and reports whether any is staged.
func (w *work) assignStaging(byPlace *[costmodel.Places]staging) (staged bool) {
	for i := range w.operands {
		o := &w.operands[i]
		o.staging = byPlace[o.place]
		staged = staged || o.staging != inPlace
	}
	return staged
}

// split divides the work into pieces, and returns how many bytes of slabs it needs.
func (w *work) split() int {
	const align = 64 // elements, so that every piece starts as aligned as its operand
	perElement := 0
	for _, o := range w.operands {
		if o.staging != inPlace {
			perElement += o.width
		}
	}
	w.perPiece = max(costmodel.SlabSize(w.count*perElement)/perElement, 1)
	if w.perPiece >= w.count {
		w.perPiece = w.count
	} else if w.perPiece > align {
		w.perPiece -= w.perPiece % align
	}
	for i := range w.operands {
		if o := &w.operands[i]; o.staging != inPlace {
			o.at = w.slabSize
			w.slabSize += (w.perPiece*o.width + align - 1) / align * align
		}
	}
	return w.slabSize * min(depth, w.pieces())
}

func (w *work) hasUserFunc() bool { return w.kernel != nil && w.kernel.Code == fold.User }

func (w *work) pieces() int { return (w.count + w.perPiece - 1) / w.perPiece }

func (w *work) elements(piece int) int { return min(w.perPiece, w.count-piece*w.perPiece) }

// part returns a piece of an operand.
func (w *work) part(o *operand, piece int) View {
	return o.view.Range(piece*w.perPiece*o.width, w.elements(piece)*o.width)
}

// location returns the memory in which the working side finds a piece of an operand: the operand
// itself, or a slab.
func (w *work) location(o *operand, piece int) View {
	if o.staging == inPlace {
		return w.part(o, piece)
	}
	return w.slabs.Range(piece%depth*w.slabSize+o.at, w.elements(piece)*o.width)
}

// locate appends the location of a piece of each operand.
func (w *work) locate(views []View, piece int) []View {
	for i := range w.operands {
		views = append(views, w.location(&w.operands[i], piece))
	}
	return views
}

// stage handles the operands that are staged in the given way. It copies one piece of each source
// into its slab or, if sources is false, one piece of each destination out of it.
func (w *work) stage(how staging, sources bool, piece int, move func(dst, src View) error) error {
	for i := range w.operands {
		o := &w.operands[i]
		if o.staging != how || (i >= w.dsts) != sources {
			continue
		}
		dst, src := w.part(o, piece), w.location(o, piece)
		if sources {
			dst, src = src, dst
		}
		if o.place == costmodel.Pageable {
			w.counters.staged.Add(int64(src.size))
		}
		if err := move(dst, src); err != nil {
			return err
		}
	}
	return nil
}

// stages reports whether any source, or else any destination, is staged in the given way.
func (w *work) stages(how staging, sources bool) bool {
	for i, o := range w.operands {
		if o.staging == how && (i >= w.dsts) == sources {
			return true
		}
	}
	return false
}

// The host's tasks.

func (w *work) fillSlab(piece int) error  { return w.stage(byHost, true, piece, Copy) }
func (w *work) emptySlab(piece int) error { return w.stage(byHost, false, piece, Copy) }
func (w *work) copyWhole(int) error       { return Copy(w.operands[0].view, w.operands[1].view) }

func (w *work) foldPiece(piece int) error {
	if err := w.fillSlab(piece); err != nil {
		return err
	}
	w.located = w.locate(w.located[:0], piece)
	w.walk.foldOnHost(w.kernel, w.pass, w.located[:w.dsts], w.located[w.dsts:])
	return w.emptySlab(piece)
}
