package p2p

import "github.com/gompirun/gompi/internal/sys/list"

// A piece that is staged holds a slot, and depth slots of each kind are in use at a time. A peer that does not
// run can keep all of them. So a peer that has none gets one beyond those, until maxSlots are in use.
const (
	depth    = 4
	maxSlots = 16
)

type slotKind uint8

const (
	noSlot   slotKind = iota
	inbound           // the piece is asked for from the peer
	outbound          // the peer has asked for it
	copies            // it needs only a copy on the device
	slotKinds
)

// slots is the state of the slots of one kind. Peers that have pieces waiting take turns.
type slots struct {
	used          int
	without, with list.List[peerSlots] // those peers, by whether they have a slot already
}

// peerSlots is one peer's part of that.
type peerSlots struct {
	used    int
	waiting list.List[piece]
	turn    list.Link[peerSlots]
}

func (s *slots) queueOf(p *peerSlots) *list.List[peerSlots] {
	if p.used == 0 {
		return &s.without
	}
	return &s.with
}

// addUsed changes the slots that a peer has, and sends it to the back of the queue if it has pieces waiting.
func (s *slots) addUsed(p *peerSlots, change int) {
	s.queueOf(p).Remove(&p.turn)
	s.used, p.used = s.used+change, p.used+change
	if !p.waiting.Empty() {
		s.queueOf(p).Push(&p.turn, p)
	}
}

func (e *Endpoint) slotsOf(pc *piece) (*slots, *peerSlots) {
	return &e.slots[pc.slotKind], &pc.request.channel.peer.slots[pc.slotKind]
}

func (e *Endpoint) queueForSlot(pc *piece, kind slotKind) {
	pc.slotKind = kind
	s, p := e.slotsOf(pc)
	p.waiting.Push(&pc.queued, pc)
	if !p.turn.Listed() {
		s.queueOf(p).Push(&p.turn, p)
	}
}

func (e *Endpoint) leaveSlotQueue(pc *piece) {
	s, p := e.slotsOf(pc)
	p.waiting.Remove(&pc.queued)
	if p.waiting.Empty() {
		s.queueOf(p).Remove(&p.turn)
	}
}

// takeSlot gives a slot to the piece whose turn it is, and returns that. It returns nil if none may have one.
func (e *Endpoint) takeSlot(kind slotKind) *piece {
	s := &e.slots[kind]
	p := s.without.First()
	if p == nil && s.used < depth {
		p = s.with.First()
	}
	if p == nil || s.used == maxSlots {
		return nil
	}
	pc := p.waiting.Pop()
	pc.hasSlot = true
	s.addUsed(p, 1)
	return pc
}

func (e *Endpoint) releaseSlot(pc *piece) {
	s, p := e.slotsOf(pc)
	s.addUsed(p, -1)
	e.slotFreed = true
}
