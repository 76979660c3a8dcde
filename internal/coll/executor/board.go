package executor

import (
	"context"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/intranode"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/offload"
)

// The schedule of a host with several ranks runs between two rounds on their board.
//
// Each rank has a window: its progress, a ring with the slabs of its source that are in flight, and the memory of its
// lanes. It fills the ring unless the others can read its source where it is. On the host, a slab's result stays with
// its carrier, and every rank collects it from there. If the GPUs do the work, their leaders write it to all destinations.
//
// A call is short if it has one slab, whose source and result each fit in a slot. The first round then carries the
// sources and the second the result, and the ranks need neither windows nor progress.

// progress is the start of a window. Each word has one writer, and only grows during a call.
//
// Invariant: a rank sets ready to n only when it has collected the slabs before n-inFlight. So the memory of those
// may be used again once all ranks are ready for the slab that comes next in the same lane.
type progress struct {
	ready atomic.Uint64 // the slabs for which the rank's source can be read
	_     [line - 8]byte
	lanes [schedule.MaxLanes]laneProgress
}

type laneProgress struct {
	done            atomic.Uint64 // 1 + the latest slab whose result is complete
	staged, carried atomic.Uint64 // the latest step whose messages can go, and the latest whose messages have gone
	_               [line - 24]byte
}

const line, progressSize = 128, int(unsafe.Sizeof(progress{}))

const notSent = -1

// board is the state of a call that runs on the board.
type board struct {
	stage          *intranode.Stage
	onBoard, short bool
	progress       []*progress // by the ranks' places on the host

	// at says where a block is staged: one of In among the blocks of its rank, and one of Out among all.
	at                     [schedule.Temp][]int
	sourceSize, resultSize int   // of a slab: one rank's source, and all results
	ownResultSize          int   // the longest result of one rank
	sentAt                 []int // where a lane has the copy of a block of In, or notSent
	resultsAt, laneSize    int   // a lane has the temporaries, the results, and those copies

	filled, collected int // slabs
}

func (x *Executor) runOnBoard(ctx context.Context, policy *offload.Policy) error {
	sharers := len(x.schedule.Ranks())
	x.onBoard, x.inFlight, x.filled, x.collected = true, min(sharers*x.pipeline.Lanes, x.slabs), 0, 0
	if err := x.stage.Open(&x.call, x.layOutBoard()); err != nil {
		return err
	}
	if err := x.agree(ctx, policy); err != nil {
		return err
	}
	if x.device = x.stage.Device(); x.device != nil {
		x.side = offload.DeviceSide
	} else {
		x.chooseSide(policy, offload.HostView(nil, x.call.Dst.Size()), offload.HostView(nil, x.call.Src.Size()))
	}
	for local := 0; local < sharers && !x.short; local++ {
		x.progress = append(x.progress, (*progress)(x.stage.Member(local).Window.Pointer()))
	}
	for slab := range x.inFlight {
		carrier := slab % sharers
		if carries, folds := carrier == x.local, x.stage.Member(carrier).Folder == x.local; carries || folds {
			x.addLane(slab, carries, folds)
		}
	}
	var err error
	switch {
	case x.call.Delegation != nil:
		err = x.runDelegated(ctx)
	case x.open > 0 || !x.short:
		err = x.run(ctx)
	}
	if err == nil {
		err = x.closeLanes()
	}
	if err != nil {
		return err
	}
	if err := x.stage.Finish(ctx); err != nil || !x.short {
		return err
	}
	return x.collect(0)
}

// layOutBoard gives the blocks their places, and returns the size of a window, or 0 for a short call.
func (x *Executor) layOutBoard() (window int) {
	s := x.schedule
	x.sourceSize, x.resultSize, x.ownResultSize = 0, 0, 0
	for area := range schedule.Temp {
		places, at := x.at[area][:0], 0
		for first := 0; first < s.Len(area); first += s.Blocks[area] {
			if area == schedule.In {
				at = 0
			}
			start := at
			for i := range s.Blocks[area] {
				places = append(places, at)
				r := schedule.Ref{Area: area, Index: first + i}
				at += x.longest(r)
			}
			if area == schedule.In {
				x.sourceSize = max(x.sourceSize, roundUp(at))
			} else {
				x.resultSize, x.ownResultSize = roundUp(at), max(x.ownResultSize, roundUp(at-start))
			}
		}
		x.at[area] = places
	}
	x.resultsAt = x.tempSpace()
	x.laneSize = x.resultsAt + x.resultSize
	x.sentAt = slices.Grow(x.sentAt[:0], s.Len(schedule.In))[:s.Len(schedule.In)]
	for i := range x.sentAt {
		x.sentAt[i] = notSent
	}
	for i := 0; i < len(s.Rounds) && x.mayUseGPUs(); i++ {
		for _, t := range s.Rounds[i].Sends {
			for _, r := range t.Refs {
				if r.Area == schedule.In && x.sentAt[r.Index] == notSent {
					x.sentAt[r.Index] = x.laneSize
					x.laneSize += x.space(r)
				}
			}
		}
	}
	x.short = x.slabs == 1 && max(x.sourceSize, x.resultSize) <= x.stage.SlotWindow() && x.call.Delegation == nil
	if x.short {
		return 0
	}
	return x.laneAt((x.inFlight + len(s.Ranks()) - 1) / len(s.Ranks()))
}

// mayUseGPUs is false for an all-to-all, whose blocks would each take a copy of their own, and need temporaries in place.
func (x *Executor) mayUseGPUs() bool { return x.perSlab > 0 && x.call.Kind != coll.Alltoall }

// laneAt returns where a rank's window has the memory of one of its lanes.
func (x *Executor) laneAt(index int) int {
	return progressSize + x.inFlight*x.sourceSize + index*x.laneSize
}

// laneInWindow returns the lane's memory on the host.
func (l *lane) laneInWindow() (window offload.View, err error) {
	window = l.stage.Member(l.carrier).Window
	if d := l.stage.Device(); d != nil && l.folds {
		window, err = l.stage.PinnedWindow(l.carrier, d)
	}
	return window.Range(l.laneAt(l.index), l.laneSize), err
}

// agree has the ranks of the host compare their calls, and find out whether their GPUs can do the work.
func (x *Executor) agree(ctx context.Context, policy *offload.Policy) error {
	onGPUs := x.mayUseGPUs() && x.stage.OfferDevice(policy, x.inFlight*(x.sourceSize+x.ownResultSize))
	for ; ; onGPUs = false {
		if !onGPUs {
			x.stage.OfferHost(!x.short && x.schedule.SameResult)
		}
		var err error
		switch {
		case !x.short:
			clear(x.stage.Member(x.local).Window.Bytes()[:progressSize])
		case x.relays():
			err = x.call.Relay.Await(0)
		}
		if x.short && err == nil {
			err = x.fill(0)
		}
		if err != nil {
			return err
		}
		if agreed, err := x.stage.Agree(ctx, x.slabs); agreed || err != nil {
			return err
		}
	}
}

// membersAreReady announces the lane's previous slab, and reports whether it can begin the next. Its device is idle.
func (l *lane) membersAreReady() (bool, error) {
	if l.short {
		return true, nil
	}
	if l.unannounced {
		if err := l.stage.CheckMemory(); err != nil {
			return false, err
		}
		l.words().done.Store(uint64(l.slab - l.inFlight + 1))
		l.unannounced = false
	}
	return l.slab >= l.slabs || !l.folds || !slices.ContainsFunc(l.progress, l.awaits), nil
}

// awaits reports whether a rank is not ready for the lane's slab.
func (l *lane) awaits(p *progress) bool { return p.ready.Load() <= uint64(l.slab) }

func (l *lane) words() *laneProgress { return &l.progress[l.carrier].lanes[l.index] }

// step numbers the rounds of all slabs, from 1.
func (l *lane) step() uint64 { return uint64(l.slab*len(l.schedule.Rounds) + l.round + 1) }

// handOver tells the other rank that has this lane that it is its turn in this round.
func (l *lane) handOver(word *atomic.Uint64) error {
	err := l.stage.CheckMemory()
	if err == nil {
		word.Store(l.step())
	}
	return err
}

// reached reports whether the other rank that has this lane has handed over this round, if that has any messages.
func (l *lane) reached(word *atomic.Uint64) bool {
	r := &l.schedule.Rounds[l.round]
	return len(r.Sends)+len(r.Recvs) == 0 || word.Load() >= l.step()
}

// watchNeighbours adds the ranks of the host that this one waits for to x.missing. It returns an error if one is gone.
func (x *Executor) watchNeighbours() error {
	if err := x.stage.CheckMemory(); err != nil { // the progress of one that has died may read as zeros
		return err
	}
	for local, rank := range x.schedule.Ranks() {
		if local == x.local || x.short || !x.awaitsNeighbour(local) {
			continue
		}
		if err := x.stage.CheckAlive(local); err != nil {
			return err
		}
		x.missing = append(x.missing, rank)
	}
	return nil
}

func (x *Executor) awaitsNeighbour(local int) bool {
	if x.collected < x.slabs && x.stage.Member(x.collected%len(x.progress)).Folder == local {
		return true
	}
	return slices.ContainsFunc(x.lanes[:x.open], func(l *lane) bool {
		switch l.state {
		case betweenSlabs:
			return l.slab < l.slabs && l.awaits(x.progress[local])
		case staging:
			return !l.folds && local == x.stage.Member(l.carrier).Folder
		}
		return l.state == transferring && local == l.carrier
	})
}
