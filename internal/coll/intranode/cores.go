package intranode

import "github.com/gompirun/gompi/internal/sys/backoff"

// Where ranks outnumber cores, a round takes as long as the fullest core needs to switch to each of its ranks. The members
// of a board therefore say which core they are on. That tells a rank when a yield is of no use, and when it should move.

const (
	// crowdedSpins is how often a rank polls in place of a yield that would be of no use. That takes about as long as
	// two switches between processes.
	crowdedSpins = 12_000
	// balanceEvery is how many times a rank names its core between two looks at how full the cores are.
	balanceEvery = 32
)

// sharedCores is what a rank knows of the cores that it shares with the other members.
type sharedCores struct {
	usable []int       // by this rank
	ranks  map[int]int // by core; it is counted anew for each look
	named  int
}

// newSharedCores returns nil unless the ranks are crowded and all those of the host are on the board. Otherwise a core has
// ranks of which the board knows nothing.
func newSharedCores(cfg Config, members int) *sharedCores {
	if !cfg.Crowded || members != cfg.Segment.Locals() {
		return nil
	}
	return &sharedCores{usable: backoff.Cores(), ranks: map[int]int{}}
}

// onlyOtherCoresAreMissing reports whether all members that share this rank's core wait for the same slots as it does.
func (r *rounds) onlyOtherCoresAreMissing(a awaited) bool {
	core, ok := backoff.SharedCore()
	if !ok {
		return false
	}
	r.board.SetCore(core)
	r.cores.named++
	if r.cores.named%balanceEvery == 0 {
		if target := r.emptierCore(core); target != core && backoff.MoveTo(target) {
			r.board.SetCore(target)
			return false
		}
	}
	return r.noneIsMissingOn(core, a)
}

func (r *rounds) noneIsMissingOn(core int, a awaited) bool {
	for member := a.first; member < r.size; member++ {
		if theirs := r.board.Core(member); (theirs == core || theirs < 0) && a.lacks(member) {
			return false
		}
	}
	return true
}

// emptierCore returns the core that this rank should be on. That is another only for the last rank on a core which has
// at least two more than that one. The kernel is slow to see such an imbalance, since ranks that yield keep all cores busy.
func (r *rounds) emptierCore(core int) int {
	ranks := r.cores.ranks
	clear(ranks)
	for member := range r.size {
		theirs := r.board.Core(member)
		if theirs < 0 || theirs == core && member > r.rank {
			return core
		}
		ranks[theirs]++
	}
	target, least := core, ranks[core]-1
	for _, other := range r.cores.usable {
		if ranks[other] < least {
			target, least = other, ranks[other]
		}
	}
	return target
}
