package intranode

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// Stage is the board of the members that a communicator has on one of its hosts. For the time of a call, it lets them
// access each other's operands and staging memory. A call goes through these steps:
//
//  1. Open takes the memory that it needs.
//  2. OfferDevice or OfferHost describes the operands, and Agree exchanges the offers. If that reports false, all
//     members repeat this step with OfferHost.
//  3. The members work on what Member returns, between Acquire and Release.
//  4. Finish waits until all have done so.
//  5. Close ends the call, also after an error in any step.
//
// Cost: two rounds, and one more if the GPUs do the work.
type Stage struct {
	rounds
	all []Member

	call   *call.Call
	window window // empty if the call stages in the slots
	device *offload.Device
	stream *offload.SyncStream // nil until the rank needs one
	loans  []offload.Loan
}

// Member is what this rank can access of a member of the board, which may be the rank itself.
type Member struct {
	// Src and Dst are its operands, as far as the members access them where they are. Otherwise they are empty.
	Src, Dst offload.View
	// Window is its staging memory on the host. Scratch is that on its GPU, if the GPUs do the work and it needs any.
	Window, Scratch offload.View
	// Folder is the member that does the arithmetic for its slabs: itself, or the leader of its GPU.
	Folder int

	window shmem.Extent
	mapped shmem.Extent // any of its memory that the rank has mapped
}

// The modes of a Stage. Since the highest counts, the GPUs do the work only if all members offer that. A call with a
// delegation is in offeredMode, which is higher than both, and is otherwise like onHost.
const (
	onGPUs mode = iota + 1
	onHost
)

// hostOffer is the start of a slot's body in the mode onHost. The rest is the member's window, if it has no other.
//
// Invariant: a slot's body is read as the type that the round's mode says it was written as.
type hostOffer struct {
	window   shmem.Extent
	src, dst sharedOperand
}

// slotWindowAt is where a window starts in a slot's body: after the offer, on a cache line.
const slotWindowAt = toCacheLine + cacheLine

func hostOfferIn(s *shmem.Slot) *hostOffer { return (*hostOffer)(s.Body()) }

// NewStage returns the stage of some members of a communicator, in ascending order, which have the board of cfg.
func NewStage(cfg Config, members []int) *Stage {
	return &Stage{rounds: newRounds(cfg, members), all: make([]Member, len(members))}
}

// SlotWindow returns the size of the window that a member has in its slot.
func (s *Stage) SlotWindow() int { return s.board.SlotSize() - cacheLine }

func (s *Stage) windowIn(slot *shmem.Slot) offload.View {
	return offload.HostView(unsafe.Add(slot.Body(), slotWindowAt), s.SlotWindow())
}

// Open begins a call, in which each member has a window of the given size. If that is 0, it has the one in its
// slot, which it writes before Agree, and which the others read afterwards.
func (s *Stage) Open(c *call.Call, window int) (err error) {
	s.call, s.exposed, s.side = c, c.Delegation != nil && c.Delegation.Exposed, offload.HostSide
	if window > 0 {
		s.window, err = s.cfg.Windows.take(&s.cfg.Windows.idle, window, minWindow)
	}
	return err
}

// Member returns a member by its place on the board. Until Agree has reported true, only the rank's own is valid.
func (s *Stage) Member(local int) *Member { return &s.all[local] }

// Device returns the rank's device if the GPUs do the work, and otherwise nil.
func (s *Stage) Device() *offload.Device { return s.device }

// resetOwn returns the rank's own member, with only its window set.
func (s *Stage) resetOwn() *Member {
	mine := &s.all[s.rank]
	*mine = Member{Window: offload.BytesView(s.window.bytes), Folder: s.rank, window: s.window.extent}
	if s.window.bytes == nil {
		mine.Window = s.windowIn(s.board.NextSlot())
	}
	return mine
}

// OfferHost has the members access this rank's source where it is if they can map it, and its destination too if
// sharesDst is set.
func (s *Stage) OfferHost(sharesDst bool) {
	c, mine, offer := s.call, s.resetOwn(), hostOfferIn(s.board.NextSlot())
	s.firstRound, s.mode, s.side, s.device = true, onHost, offload.HostSide, nil
	if c.Delegation != nil {
		s.mode = offeredMode
	}
	*offer = hostOffer{window: s.window.extent}
	if c.Src.Size() >= s.cfg.Sizes.ZeroCopyFrom && s.mappable(c.Src) {
		offer.src, mine.Src, s.exposed = locate(c.Src), c.Src, true
	}
	if sharesDst && c.Dst.Size() > 0 && s.mappable(c.Dst) {
		offer.dst, mine.Dst, s.exposed = locate(c.Dst), c.Dst, true
	}
}

// Agree compares the members' calls, and maps what they have offered. It reports false if some have offered their GPUs,
// and these cannot do the work, or if some have yet to act on ErrOffered. Only the first folders of the members need the
// operands of the others.
func (s *Stage) Agree(ctx context.Context, folders int) (agreed bool, err error) {
	if agreed, err := s.round(ctx, s.call); !agreed {
		if err == nil && s.mode == offeredMode && s.call.Delegation == nil {
			return false, ErrOffered
		}
		return false, err
	}
	if s.mode == onGPUs {
		return s.agreeOnGPUs(ctx, folders)
	}
	for local, slot := range s.board.Slots() {
		if local == s.rank {
			continue
		}
		m, offer := &s.all[local], hostOfferIn(slot)
		*m = Member{Folder: local, Window: s.windowIn(slot)}
		if s.window.bytes != nil {
			err = s.mapWindow(m, offer.window)
		}
		if err == nil && s.rank < folders {
			m.Src, err = s.mapShared(m, offer.src)
		}
		if err == nil {
			m.Dst, err = s.mapShared(m, offer.dst)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

func (s *Stage) mapWindow(m *Member, e shmem.Extent) error {
	b, err := s.cfg.Windows.bytesOf(e)
	m.Window, m.window, m.mapped = offload.BytesView(b), e, e
	return err
}

func (s *Stage) mapShared(m *Member, o sharedOperand) (offload.View, error) {
	if o.size == 0 {
		return offload.View{}, nil
	}
	m.mapped = o.extent
	return s.mapOperand(o)
}

// PinnedWindow returns a member's window for the copies of a device.
func (s *Stage) PinnedWindow(local int, d *offload.Device) (offload.View, error) {
	if m := &s.all[local]; m.window.Size == 0 {
		return m.Window, nil
	}
	return s.cfg.Windows.pinnedFor(d, s.all[local].window)
}

// Stream returns a stream of the device that has the rank's operands. It lasts until Close.
func (s *Stage) Stream() (_ *offload.SyncStream, err error) {
	if s.stream == nil {
		s.stream, err = offload.DeviceFor(s.call.Src, s.call.Dst).AcquireStream()
	}
	return s.stream, err
}

// Acquire lets the rank access the other members' memory until Release. It must not wait for them meanwhile.
func (s *Stage) Acquire() error {
	if !s.board.Lease().Acquire(shmem.BoardLease) {
		return s.cfg.Comm.Err() // a broken board is what revokes a lease
	}
	return nil
}

// Release ends what Acquire has begun.
func (s *Stage) Release() { s.board.Lease().Release() }

// CheckMemory returns an error if the rank may have read zeros in place of the memory of a member that has died. It
// is called before anything that was made from such memory is passed on.
func (s *Stage) CheckMemory() error {
	for local := range s.all {
		if e := s.all[local].mapped; e.Size > 0 && s.cfg.Segment.Reclaimed(e.Owner()) {
			return s.cfg.Comm.Lost(s.members[local])
		}
	}
	return nil
}

// CheckAlive returns an error if a member that the rank waits for is gone. None may leave before Finish.
func (s *Stage) CheckAlive(local int) error {
	if !s.cfg.Comm.Alive(s.members[local]) {
		return s.cfg.Comm.Lost(s.members[local])
	}
	return nil
}

// Result returns memory of the size of SlotWindow, which the first member writes before Finish. With published, it
// returns where all members find that afterwards.
func (s *Stage) Result(published bool) offload.View {
	if published {
		return s.windowIn(s.board.Slots()[0])
	}
	return s.windowIn(s.board.NextSlot())
}

// Finish waits until all members have stopped accessing each other's memory. The rank's own device work has ended.
func (s *Stage) Finish(ctx context.Context) error {
	if err := s.CheckMemory(); err != nil {
		return err
	}
	s.unmap()
	return s.laterRound(ctx, s.call)
}

func (s *Stage) unmap() {
	for i := range s.loans {
		s.loans[i].Return()
	}
	s.loans = s.loans[:0]
	s.mappings.Trim()
}

// Close ends a call. If it has failed, the communicator is broken, and the work of the rank's other streams has ended.
func (s *Stage) Close(hasFailed bool) (err error) {
	if s.stream != nil {
		err = s.stream.Wait()
	}
	s.unmap()
	if hasFailed {
		s.AwaitAccesses()
	}
	// A neighbour that is stopped must not hold up a call whose buffers it does not access. Its window then stays unused.
	if s.window.bytes != nil && (!hasFailed || s.revokeAll()) {
		s.cfg.Windows.give(&s.cfg.Windows.idle, s.window)
	}
	if s.stream != nil {
		err = cmp.Or(err, s.stream.Release())
	}
	s.call, s.window, s.device, s.stream = nil, window{}, nil, nil
	clear(s.all)
	return err
}

// revokeAll reports whether no other member of a broken board accesses this rank's memory.
func (s *Stage) revokeAll() bool {
	for local := range s.all {
		if local != s.rank && !s.board.Revoke(local) && s.cfg.Comm.Alive(s.members[local]) {
			return false
		}
	}
	return true
}
