package intranode

import "github.com/gompirun/gompi/internal/sys/backoff"

// Where ranks outnumber cores, the members of a board say which core they are on. A rank then knows when a yield would
// only give its core to others that wait for the same slots.

// crowdedSpins is how often a rank polls in place of such a yield. That takes about as long as two switches between processes.
const crowdedSpins = 12_000

// knowsItsCore reports whether the ranks are crowded and all those of the host are on the board. Otherwise a core has
// ranks of which the board knows nothing.
func knowsItsCore(cfg Config, members int) bool {
	return cfg.Crowded && members == cfg.Segment.Locals()
}

// onlyOtherCoresAreMissing reports whether all members that share this rank's core wait for the same slots as it does.
func (r *rounds) onlyOtherCoresAreMissing(a awaited) bool {
	core, ok := backoff.SharedCore()
	if !ok {
		return false
	}
	r.board.SetCore(core)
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
