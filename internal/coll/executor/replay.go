package executor

import (
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// A system call evicts the executor's code from the processor's caches, so that laying out a call and taking it through a
// lane would add a tenth to the time of a short message. A short call on the host therefore replays a script. It sends the
// same messages as a lane, so each rank decides for itself.

// replayer is the state of the calls that replay a script.
type replayer struct {
	scripts  scripts
	temps    []byte
	bases    [schedule.Areas]unsafe.Pointer // of the running call
	posted   []*transfer                    // those of the present round; unused ones follow within its capacity
	pointers []unsafe.Pointer
	replays  int
}

func (r *replayer) pointer(p place) unsafe.Pointer { return unsafe.Add(r.bases[p.area], p.offset) }

func (r *replayer) view(p place) offload.View {
	if p.size == 0 {
		return offload.View{}
	}
	return offload.HostView(r.pointer(p), p.size)
}

// replay carries out the running call.
func (x *Executor) replay(ctx context.Context, s *script) error {
	if len(x.temps) < s.tempSize+align {
		x.temps = make([]byte, max(s.tempSize+align, 2*len(x.temps)))
	}
	temps := unsafe.Pointer(&x.temps[0])
	x.bases = [...]unsafe.Pointer{
		schedule.In: x.call.Src.Pointer(), schedule.Out: x.call.Dst.Pointer(), schedule.Temp: unsafe.Add(temps, -uintptr(temps)%align),
	}
	x.replays++
	for i := range s.rounds {
		round := &s.rounds[i]
		for j := range round.messages {
			x.postMessage(&round.messages[j])
		}
		if err := x.awaitMessages(ctx, round.messages); err != nil {
			return err
		}
		for j := range round.folds {
			x.replayFold(&round.folds[j])
		}
	}
	return nil
}

func (x *Executor) postMessage(m *message) {
	var t *transfer
	x.posted, t = nextTransfer(x.posted)
	t.member, t.complete = m.member, false
	t.Waiter, t.Held, t.Peer, t.Tag = &x.waiter, true, x.group.Members[m.member], match.CollectiveTag(x.call.Seq, 0)
	if m.sends {
		t.describe(&x.call, m.count)
		x.messages.Send(&t.Request, x.view(m.place))
	} else {
		x.messages.Recv(&t.Request, x.view(m.place))
	}
}

// awaitMessages waits until the messages of a round are complete, and checks each as soon as it is.
func (x *Executor) awaitMessages(ctx context.Context, messages []message) error {
	var w wait
	for left := len(messages); ; {
		before := left
		for i, t := range x.posted {
			if t.complete || !t.Done() {
				continue
			}
			if t.Err != nil {
				return x.comm.MessageFailed(ctx, t.member, t.Err)
			}
			if m := &messages[i]; !m.sends {
				if err := t.check(&x.call, x.group.Rank, m.count, m.size); err != nil {
					return err
				}
			}
			t.complete = true
			left--
		}
		if left < before {
			x.resetWait(&w)
		}
		if left == 0 {
			x.posted = x.posted[:0]
			return nil
		}
		if err := x.pause(ctx, &w, false); err != nil {
			return err
		}
	}
}

func (x *Executor) replayFold(f *scriptedFold) {
	k, dst := x.call.Kernel, x.pointer(f.dst)
	if k == nil {
		if src := x.pointer(f.srcs[0]); src != dst {
			fold.Copy(dst, src, f.dst.size, false)
		}
		return
	}
	x.pointers = append(x.pointers[:0], dst)
	for _, src := range f.srcs {
		x.pointers = append(x.pointers, x.pointer(src))
	}
	k.Fold(f.pass, x.pointers[:1], x.pointers[1:], f.count)
}

// endReplay ends all use of the call's buffers, as closing a lane does.
func (x *Executor) endReplay() {
	if len(x.posted) > 0 {
		x.waiter.Reset()
		x.awaitEnd(x.posted)
		x.posted = x.posted[:0]
	}
	x.bases = [schedule.Areas]unsafe.Pointer{}
	clear(x.pointers)
}

// mayReplay reports whether the host does all of a call, on plain operands whose lengths its signature gives.
func mayReplay(c *call.Call, s *schedule.Schedule, policy *offload.Policy) bool {
	return len(s.Ranks()) == 1 && c.Counts == nil && c.Group == nil && c.Relay == nil && c.Delegation == nil && !c.OnDevice() &&
		c.Count*c.Width() <= maxScriptedBlock && (c.Kernel == nil || policy.HostSuffices(c.Kernel, c.Src.Size()))
}
