package job

import (
	"runtime"
	"sync"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// processWide holds what one rank asks of the settings that hold for a whole process.
type processWide struct {
	simd       fold.Level
	peerAccess string // empty if no rank has chosen
	crowded    bool
	place      machinePlace
}

// machinePlace says that a rank has this index among so many that its kernel runs.
type machinePlace struct{ index, count int }

// ranksOfProcess lets the ranks of one process differ in those settings. While any are open, the most cautious choice
// among them holds. After the last, that of a rank which owned the process stays, and otherwise the earlier one returns.
var ranksOfProcess struct {
	mu        sync.Mutex
	open      map[*Job]processWide
	afterward processWide
}

// claimProcess adds the rank's settings to those of the process, until releaseProcess.
func (j *Job) claimProcess(simd fold.Level, place machinePlace) {
	p, mine := &ranksOfProcess, processWide{simd, j.Config.PeerAccess, j.Topology.Crowded, place}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.open) == 0 {
		p.open, p.afterward.simd = map[*Job]processWide{}, fold.Active()
	}
	if j.platform.OwnsProcess() {
		p.afterward = mine
	}
	p.open[j] = mine
	applyProcessWide()
}

// releaseProcess undoes claimProcess, if that has been called.
func (j *Job) releaseProcess() {
	p := &ranksOfProcess
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, claimed := p.open[j]; claimed {
		delete(p.open, j)
		applyProcessWide()
	}
}

// applyProcessWide is called with the lock held.
func applyProcessWide() {
	p := &ranksOfProcess
	all := p.afterward
	if len(p.open) > 0 {
		all = processWide{simd: fold.AVX512, peerAccess: settings.Auto, crowded: len(p.open) > runtime.GOMAXPROCS(0)}
	}
	for _, rank := range p.open {
		all.simd, all.crowded = min(all.simd, rank.simd), all.crowded || rank.crowded
		if len(p.open) == 1 {
			all.place = rank.place
		}
		if rank.peerAccess == settings.Off {
			all.peerAccess = settings.Off
		}
	}
	fold.UseLevel(all.simd)
	offload.SetPeerAccess(all.peerAccess)
	backoff.SetRanks(len(p.open), all.crowded)
	backoff.SetPlace(all.place.index, all.place.count)
}
