package intranode

import (
	"slices"

	"github.com/gompirun/gompi/internal/shmem"
)

// election picks the leader of each GPU: the one rank that launches kernels on it.
//
// Switching a GPU to another process costs as much as ten launches, so the leader should be the rank
// that used the GPU last. If the ranks compute between calls, that is the last to arrive, and
// otherwise it is the previous leader. The ranks keep to one of these two rules until a leader finds
// that it guessed wrong. All ranks compute the same result.
type election struct {
	byArrival bool
	launched  []bool // by member: it was a leader last time
	leaders   []int
	changed   bool // the GPU of the rank has another leader than last time
}

// elect fills e.leaders from the proposals. It reports whether rank is a leader that the other rule
// would not have picked.
func (e *election) elect(slots []*shmem.Slot, rank int) (contested bool) {
	e.leaders, e.changed = e.leaders[:0], false
	for first, s := range slots {
		gpu := proposalIn(s).gpu
		if proposalIn(s).idle || slices.ContainsFunc(e.leaders, func(m int) bool { return proposalIn(slots[m]).gpu == gpu }) {
			continue
		}
		latest, previous := first, -1
		for member := first; member < len(slots); member++ {
			p := proposalIn(slots[member])
			if p.gpu != gpu || p.idle {
				continue
			}
			if p.arrived > proposalIn(slots[latest]).arrived {
				latest = member
			}
			if e.launched[member] {
				previous = member
			}
		}
		leader := previous
		if e.byArrival || previous < 0 {
			leader = latest
		}
		contested = contested || leader == rank && previous >= 0 && previous != latest
		e.changed = e.changed || gpu == proposalIn(slots[rank]).gpu && previous >= 0 && previous != leader
		e.leaders = append(e.leaders, leader)
	}
	clear(e.launched)
	for _, member := range e.leaders {
		e.launched[member] = true
	}
	return contested
}

// electCaller picks one leader for all GPUs, among the ranks that have not enqueued the call. It keeps the previous
// one if it can.
func (e *election) electCaller(slots []*shmem.Slot) {
	leader := -1
	for member, s := range slots {
		if !proposalIn(s).enqueued && (leader < 0 || e.launched[member]) {
			leader = member
		}
	}
	clear(e.launched)
	e.leaders, e.launched[leader], e.changed = append(e.leaders[:0], leader), true, false
}
