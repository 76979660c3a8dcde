package algorithm

import (
	"math"
	"math/bits"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

const (
	// An area of a lane has about laneArea bytes. Where its slabs would then be shorter than shortSlab, it
	// may have up to wideLaneArea.
	laneArea, wideLaneArea, shortSlab = 2 << 20, 4 << 20, 4 << 10
	// allLanes bounds the bytes of an area in all of a rank's lanes, and allLanesBlocks their blocks.
	allLanes, allLanesBlocks = 8 << 20, 1 << 16
	minLanes, deviceLanes    = 2, 4
	// eagerSlab bounds the slabs on networks whose latency is above the time of farBytes. In a small job a peer's credit
	// covers a few of them, so they need no round trip first.
	eagerSlab, farBytes = 256 << 10, 64 << 10
	// longSlabs is how many times longer slabs may be if nothing is folded or passed on. They then overlap with nothing but
	// copies to and from a device, and each costs a socket a short segment.
	longSlabs = 4
	// minShare is the least part of a source that is worth another rank of the host.
	minShare = 64 << 10
	// trackTime is the picoseconds that a rank takes to find a block of one of its neighbours.
	trackTime = 2e4
)

// slabTime is what one slab costs, in picoseconds.
type slabTime struct {
	whole int64 // from its start to its end
	port  int64 // for which a host's network port is busy in one direction
	rank  int64 // for which each of a host's ranks is busy
	lane  int64 // for which one lane of each rank is taken
}

// busy returns the least time between two slabs. The port and the ranks work at the same time, but not perfectly so.
func (t slabTime) busy() int64 { return max(t.port, t.rank) + min(t.port, t.rank)/4 }

// roundTime returns how long a round takes a host for a slab of n bytes, and for how much of that its rank is busy. Only
// the first slab has the messages that just synchronise.
func (m *Machine) roundTime(r *roundLoad, n int64, first bool) (whole, busy int64) {
	folds := r.folded * n * m.Fold
	if !first && r.near.blocks+r.far.blocks == 0 {
		return folds, folds
	}
	sending := m.sendTime(r.near, m.IntraNode, n) + r.near.blocks*n*m.IntraNode.Byte + m.sendTime(r.far, m.InterNode, n)
	far := m.InterNode
	switch {
	case r.far.transfers > 0:
		last := r.far.blocks * n / r.far.transfers * far.Byte
		whole = far.Latency + max(sending+last, far.Message+max(r.out, r.in)*n*far.Byte)
	case r.near.transfers > 0:
		whole = m.IntraNode.Latency + sending
	}
	return whole + folds, sending + folds
}

// sendTime returns how long a rank takes to make the messages of some transfers, and to take apart as many.
func (m *Machine) sendTime(t traffic, l Link, n int64) int64 {
	if n >= schedule.UnpackedFrom {
		return max(t.blocks, t.transfers) * l.Message
	}
	return t.transfers*l.Message + 2*t.packed*n*m.Fold
}

// slabTime returns the times of a slab of n bytes. The whole lies between the time of the slowest host, which leaves
// out that it waits for others, and the sum of each round's slowest, which is too long if the hosts' rounds do not line up.
func (m *Machine) slabTime(p *profile, n int64, first bool) (t slabTime) {
	var board, slowestHost int64
	for i := range p.hosts {
		h := &p.hosts[i]
		copies, tracking := h.copied*n*m.IntraNode.Byte, h.tracked*trackTime
		var whole, out, in int64
		if h.sharers > 1 {
			whole = copies + tracking + 2*(m.IntraNode.Latency+h.sharers*m.IntraNode.Message)
		}
		board = max(board, whole)
		busy := tracking
		for j := range h.rounds {
			r := &h.rounds[j]
			time, work := m.roundTime(r, n, first)
			whole, busy, out, in = whole+time, busy+work, out+r.out, in+r.in
		}
		t.port, t.rank = max(t.port, max(out, in)*n*m.InterNode.Byte), max(t.rank, copies+busy/h.sharers)
		t.lane, slowestHost = max(t.lane, whole/h.sharers), max(slowestHost, whole)
	}
	t.whole = board
	for j := range p.rounds {
		var slowest int64
		for i := range p.hosts {
			if rounds := p.hosts[i].rounds; j < len(rounds) {
				time, _ := m.roundTime(&rounds[j], n, first)
				slowest = max(slowest, time)
			}
		}
		t.whole += slowest
	}
	t.whole = (t.whole + slowestHost) / 2
	return t
}

func ceilDiv(a, b int64) int64 { return (a-1)/b + 1 }

// slab returns the slab for blocks of n bytes.
func (m *Machine) slab(p *profile, n int64) int64 {
	slab := max(laneArea/p.width, min(shortSlab, wideLaneArea/p.width), 1)
	if p.cut&(p.cut-1) != 0 { // the blocks of a vector are rounded up, which must not leave a last slab of a few bytes
		slab += slab / 32
	}
	most := int64(m.maxSlab)
	if p.onlySends {
		most *= longSlabs
	}
	slab = min(slab, most)
	if far := m.InterNode; len(m.hosts.Hosts) > 1 && far.Latency > farBytes*far.Byte {
		slab = min(slab, eagerSlab)
	}
	if p.sharers > 1 {
		slab = min(slab, max(ceilDiv(max(n, 1), p.sharers)+cacheLine-1, minShare/p.cut))
	}
	if slab > cacheLine {
		slab -= slab % cacheLine
	}
	return slab
}

const cacheLine = 64

// lanes returns how many lanes a rank needs to keep the network busy, and how many it has memory for.
func (m *Machine) lanes(p *profile, slab int64) (needed, most int64) {
	t := m.slabTime(p, slab, false)
	most = max(min(allLanes/(p.width*slab), allLanesBlocks/p.width, schedule.MaxLanes), 1)
	return min(max(2*t.lane/(t.busy()+1), minLanes), most), most
}

// blockBytes returns the length of the blocks into which an algorithm divides those of a collective.
func (p *profile) blockBytes(bytes int) int64 { return (int64(bytes) + p.cut - 1) / p.cut }

// Pipeline returns how an algorithm runs on a collective's blocks of this many bytes.
func (m *Machine) Pipeline(a *Algorithm, k coll.Kind, bytes int) schedule.Pipeline {
	p := m.profile(a, k)
	slab := m.slab(p, p.blockBytes(bytes))
	lanes, most := m.lanes(p, slab)
	return schedule.Pipeline{Slab: int(slab), Lanes: int(lanes), DeviceLanes: int(min(max(lanes, deviceLanes), most))}
}

// Cost returns the picoseconds that an algorithm takes for a collective's blocks of this many bytes. It saturates at the
// largest int64. The first slab takes its whole time, and each further one as long as it keeps the host busy.
func (m *Machine) Cost(a *Algorithm, k coll.Kind, bytes int) int64 {
	p := m.profile(a, k)
	n := p.blockBytes(bytes)
	slab := m.slab(p, n)
	first := m.slabTime(p, min(n, slab), true).whole
	if n <= slab {
		return first
	}
	lanes, _ := m.lanes(p, slab)
	t := m.slabTime(p, slab, false)
	each := t.busy()
	if s := k.Shape(); s.Folds || !s.Rooted() { // otherwise the data flows one way, and latency delays it only once
		each = max(each, t.lane/lanes)
	}
	high, low := bits.Mul64(uint64(n-slab), uint64(each))
	if high < uint64(slab) {
		if rest, _ := bits.Div64(high, low, uint64(slab)); rest <= math.MaxInt64/2 {
			return first + int64(rest)
		}
	}
	return math.MaxInt64
}
