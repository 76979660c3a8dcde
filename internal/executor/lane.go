package executor

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/match"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/schedule"
)

type state uint8

const (
	finished     state = iota
	between            // slabs: the device may still be delivering the last one
	staging            // the device is getting a round's blocks to the host
	transferring       // a round's messages are under way
)

// lane takes one slab after another through the schedule.
type lane struct {
	*Executor
	memory

	state       state
	slab, round int
	transfers   []*transfer // of this round; spare ones follow within its capacity
	settled     int         // how many of them are known to have ended well
	receiving   bool        // the round's receives are posted

	pointers []unsafe.Pointer
	views    []offload.View
}

type transfer struct {
	match.Request
	member int
	want   int // bytes of a receive, or -1 for a send
}

func (l *lane) waitsForDevice() bool { return l.state == between || l.state == staging }

// advance does all that needs no waiting, and reports whether there was any.
func (l *lane) advance(ctx context.Context) (moved bool, err error) {
	for l.state != finished {
		var ready bool
		if l.state == transferring {
			ready, err = l.transferred()
		} else {
			ready, err = l.deviceIdle()
		}
		if !ready || err != nil {
			return moved, err
		}
		moved = true
		switch l.state {
		case between:
			err = l.takeSlab(ctx)
		case staging:
			l.post()
		default:
			err = l.finishRound()
		}
		if err != nil {
			return moved, err
		}
	}
	return moved, nil
}

func (l *lane) takeSlab(ctx context.Context) error {
	if l.next == l.slabs {
		l.state = finished
		return nil
	}
	l.slab, l.round = l.next, 0
	if l.next++; l.slab > 0 {
		if err := l.group.Check(ctx); err != nil {
			return err
		}
	}
	l.bind()
	return l.beginRound()
}

// beginRound has the device fetch what the host needs in the round.
func (l *lane) beginRound() error {
	r := &l.schedule.Rounds[l.round]
	l.state, l.transfers, l.settled, l.receiving = staging, l.transfers[:0], 0, false
	if l.stream == nil {
		return nil
	}
	for _, t := range r.Recvs {
		l.block(t.Ref).writtenOnHost()
	}
	// A message that finds its receive posted need not be copied.
	idle, err := l.deviceIdle()
	if idle {
		l.postReceives()
	}
	for _, t := range r.Sends {
		if err == nil {
			err = l.toHost(l.block(t.Ref))
		}
	}
	for _, f := range r.Folds {
		for _, src := range f.Srcs {
			if err == nil && l.operator == offload.HostOperator {
				err = l.toHost(l.block(src))
			}
		}
	}
	return err
}

func (l *lane) post() {
	l.state = transferring
	for _, t := range l.schedule.Rounds[l.round].Sends {
		if r, bytes := l.newTransfer(t); r != nil {
			r.want, r.Note = -1, l.group.Signature
			l.group.Job.Endpoint.Send(&r.Request, bytes)
		}
	}
	if !l.receiving {
		l.postReceives()
	}
}

func (l *lane) postReceives() {
	l.receiving = true
	for _, t := range l.schedule.Rounds[l.round].Recvs {
		if r, bytes := l.newTransfer(t); r != nil {
			r.want = len(bytes)
			l.group.Job.Endpoint.Recv(&r.Request, bytes)
		}
	}
}

// newTransfer returns nil for a block that ends before this slab. The first slab's
// messages go even when empty, since they carry the signature.
func (l *lane) newTransfer(t schedule.Transfer) (*transfer, []byte) {
	bytes := l.block(t.Ref).host.Bytes()
	if len(bytes) == 0 && l.slab > 0 {
		return nil, nil
	}
	n := len(l.transfers)
	if n == cap(l.transfers) || l.transfers[:n+1][n] == nil {
		l.transfers = append(l.transfers, new(transfer))
	}
	l.transfers = l.transfers[:n+1]
	r, g := l.transfers[n], l.group
	r.member, r.Peer = t.Peer, g.Members[t.Peer]
	r.Context, r.Tag = g.Context, int64(g.Seq<<32|uint64(uint32(l.slab)))
	return r, bytes
}

// transferred reports whether the round's messages are complete, and checks each.
func (l *lane) transferred() (bool, error) {
	g := l.group
	for i := l.settled; i < len(l.transfers); i++ {
		t := l.transfers[i]
		switch {
		case !t.Done():
			continue
		case t.Err != nil:
			return false, g.LinkFailed(t.member, t.Err)
		case t.want >= 0 && t.Note != g.Signature:
			return false, g.Call.Mismatch(g.Rank, t.member, (*call.Signature)(&t.Note))
		case t.want >= 0 && t.Size != t.want:
			return false, errLength
		}
		l.transfers[i], l.transfers[l.settled] = l.transfers[l.settled], t
		l.settled++
	}
	return l.settled == len(l.transfers), nil
}

func (l *lane) finishRound() error {
	for i := range l.schedule.Rounds[l.round].Folds {
		if err := l.fold(&l.schedule.Rounds[l.round].Folds[i]); err != nil {
			return err
		}
	}
	if l.round++; l.round < len(l.schedule.Rounds) {
		return l.beginRound()
	}
	l.state = between
	return l.deliver()
}

func (l *lane) fold(f *schedule.Fold) error {
	dst := l.block(f.Dst)
	if dst.count == 0 {
		return nil
	}
	pass := fold.Pass{FromPartial: l.schedule.Partial(f.Srcs[0]), ToPartial: l.schedule.Partial(f.Dst), Ranks: l.group.Size()}
	if l.operator == offload.HostOperator {
		l.pointers = append(l.pointers[:0], dst.host.Pointer())
		for _, src := range f.Srcs {
			l.pointers = append(l.pointers, l.block(src).host.Pointer())
		}
		l.kernel.Fold(pass, l.pointers[:1], l.pointers[1:], dst.count)
		dst.writtenOnHost()
		return nil
	}
	l.views = append(l.views[:0], dst.forDevice())
	for _, src := range f.Srcs {
		b := l.block(src)
		if err := l.toDevice(b); err != nil {
			return err
		}
		l.views = append(l.views, b.forDevice())
	}
	dst.writtenByDevice()
	return l.stream.Fold(offload.DeviceOperator, l.kernel, pass, l.views[:1], l.views[1:])
}

// close lets go of the call's buffers.
func (l *lane) close() error {
	for _, t := range l.transfers[min(l.settled, len(l.transfers)):] {
		l.group.Job.Endpoint.Cancel(&t.Request)
	}
	l.state, l.transfers = finished, l.transfers[:0]
	clear(l.pointers)
	clear(l.views)
	return l.release()
}
