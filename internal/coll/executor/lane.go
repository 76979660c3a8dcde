package executor

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

type state uint8

const (
	finished     state = iota
	betweenSlabs       // the device may still be copying the result of the previous slab
	staging            // the device is copying a round's blocks to the host
	transferring       // a round's messages are under way
)

// lane takes one slab after another through the schedule.
type lane struct {
	*Executor
	memory

	// A lane is one of its carrier's, which sends and receives its messages. The arithmetic is done by the same rank, or
	// else by the leader of that rank's GPU. Each of the two then has a lane, and they take turns.
	carrier, index int
	carries, folds bool

	state       state
	slab, round int         // between slabs, slab is the next
	unannounced bool        // the rank has yet to tell its neighbours that the previous slab is done
	transfers   []*transfer // of this round; unused ones follow within its capacity
	completed   int         // how many of them have completed, which come first
	receiving   bool        // the round's receives are posted

	pointers []unsafe.Pointer
	views    []offload.View
	moves    offload.Moves
	walk     offload.Walk
}

// needsPolling reports whether the lane waits for a device or a neighbour, and not for messages.
func (l *lane) needsPolling() bool {
	return l.state == betweenSlabs || l.state == staging || l.state == transferring && !l.carries
}

// advance does all that it can without waiting, and reports whether it did anything.
func (l *lane) advance(ctx context.Context) (moved bool, err error) {
	for l.state != finished {
		if ready, err := l.ready(ctx); !ready || err != nil {
			return moved, err
		}
		moved = true
		switch l.state {
		case betweenSlabs:
			err = l.takeSlab(ctx)
		case staging:
			err = l.beginTransfers()
		default:
			err = l.finishRound()
		}
		if err != nil {
			return moved, err
		}
	}
	return moved, nil
}

// ready reports whether the lane can leave its state.
func (l *lane) ready(ctx context.Context) (bool, error) {
	switch {
	case l.state == transferring && l.carries:
		return l.transferred(ctx)
	case l.state == transferring:
		return l.reached(&l.words().carried), nil
	case l.state == staging && !l.folds:
		return l.reached(&l.words().staged), nil
	}
	if idle, err := l.deviceIdle(); !idle || err != nil || l.state == staging {
		return idle, err
	}
	switch {
	case l.onBoard:
		return l.membersAreReady()
	case l.slab >= l.slabs:
		return true, nil
	}
	return l.slabIsRelayed(l.slab)
}

func (l *lane) takeSlab(ctx context.Context) error {
	l.unpackResult()
	if l.slab >= l.slabs {
		l.state = finished
		return nil
	}
	l.round = 0
	if l.slab > 0 {
		if err := l.comm.Check(ctx); err != nil {
			return err
		}
	}
	l.bind()
	return l.beginRound()
}

func (l *lane) beginTransfers() error {
	l.state = transferring
	if !l.carries {
		return l.handOver(&l.words().staged)
	}
	return l.post()
}

// beginRound has the device copy to the host what the host needs in the round.
func (l *lane) beginRound() error {
	r := &l.schedule.Rounds[l.round]
	l.state, l.transfers, l.completed, l.receiving = staging, l.transfers[:0], 0, false
	if l.stream == nil {
		return nil
	}
	for _, t := range r.Recvs {
		for _, ref := range t.Refs {
			l.block(ref).writtenOnHost()
		}
	}
	// A message that finds its receive posted need not be copied.
	idle, err := l.deviceIdle()
	if idle && l.carries {
		l.postReceives()
	}
	for _, t := range r.Sends {
		for _, ref := range t.Refs {
			if err == nil && !l.lends(t) {
				err = l.toHost(l.block(ref))
			}
		}
	}
	for _, f := range r.Folds {
		for _, src := range f.Srcs {
			if err == nil && l.call.Kernel != nil && l.side == offload.HostSide {
				err = l.toHost(l.block(src))
			}
		}
	}
	return err
}

func (l *lane) finishRound() error {
	folds := l.schedule.Rounds[l.round].Folds
	if !l.folds {
		folds = nil
		if err := l.handOver(&l.words().carried); err != nil {
			return err
		}
	}
	for i := range folds {
		if err := l.fold(&folds[i]); err != nil {
			return err
		}
	}
	l.round++
	if l.round < len(l.schedule.Rounds) {
		return l.beginRound()
	}
	err := l.uploadResult()
	l.state, l.slab, l.unannounced = betweenSlabs, l.slab+l.inFlight, l.folds
	return err
}

func (l *lane) fold(f *schedule.Fold) error {
	dst := l.block(f.Dst)
	if dst.count == 0 {
		return nil
	}
	if l.call.Kernel == nil {
		return l.copy(dst, l.block(f.Srcs[0]))
	}
	pass := l.passOf(f)
	if l.side == offload.HostSide {
		l.foldOnHost(f, pass)
		return nil
	}
	l.views = append(l.views[:0], dst.forDevice())
	for _, src := range f.Srcs {
		b := l.block(src)
		b.pack()
		if err := l.toDevice(b); err != nil {
			return err
		}
		l.views = append(l.views, b.forDevice())
	}
	dst.writtenByDevice()
	dst.writePacked()
	return l.stream.Fold(offload.DeviceSide, l.call.Kernel, pass, l.views[:1], l.views[1:])
}

func (x *Executor) passOf(f *schedule.Fold) fold.Pass {
	pass := fold.Pass{FromPartial: x.schedule.Partial(f.Srcs[0]), ToPartial: x.schedule.Partial(f.Dst), Ranks: x.group.Size()}
	if !pass.ToPartial {
		pass.Ranks = x.call.Divisor(x.group.Rank, x.group.Size())
	}
	return pass
}

func (l *lane) foldOnHost(f *schedule.Fold, pass fold.Pass) {
	dst, k := l.block(f.Dst), l.call.Kernel
	dst.writtenOnHost()
	if !l.call.Src.IsList() && !l.call.Dst.IsList() {
		l.pointers = append(l.pointers[:0], dst.host.Pointer())
		for _, src := range f.Srcs {
			l.pointers = append(l.pointers, l.block(src).host.Pointer())
		}
		k.Fold(pass, l.pointers[:1], l.pointers[1:], dst.count)
		return
	}
	l.views = l.views[:0]
	for _, src := range f.Srcs {
		l.views = append(l.views, l.block(src).unpacked())
	}
	l.views = append(l.views, dst.writeUnpacked()) // last, since it may be one of the sources
	dstWidth, srcWidth := k.Widths(pass)
	l.walk.Reset(dstWidth, srcWidth, l.views[len(f.Srcs):], l.views[:len(f.Srcs)])
	for count := l.walk.Next(dst.count); count > 0; count = l.walk.Next(dst.count) {
		dsts, srcs := l.walk.Pointers()
		k.Fold(pass, dsts, srcs, count)
	}
}

func (l *lane) copy(dst, src *block) error {
	to, from := dst.forDevice(), src.latest()
	dst.writtenByDevice()
	if to.OnDevice() || from.OnDevice() {
		return l.stream.Copy(to, from)
	}
	if to.Pointer() != from.Pointer() {
		fold.Copy(to.Pointer(), from.Pointer(), to.Size(), false)
	}
	return nil
}

// close ends all use of the call's buffers.
func (l *lane) close() error {
	l.awaitEnd(l.transfers)
	l.state, l.transfers, l.unannounced = finished, l.transfers[:0], false
	clear(l.pointers)
	clear(l.views)
	l.walk.Drop()
	return l.release()
}
