package algorithm

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// A profile counts what an algorithm does for one slab, in messages and blocks. It is taken from the schedules of a
// few hosts, with the root of the machine, so all ranks get the same one.
type profile struct {
	cut     int64 // the blocks into which it divides a vector, or 1
	width   int64 // the most blocks that a rank stages for each of its lanes, in any one area
	sharers int64 // the most ranks that take slabs in turn
	hosts   []hostLoad
	rounds  int // the most of any host
	// onlySends says that there is one round of messages, which go straight from sources to destinations.
	onlySends bool
}

// maxSampledBlocks bounds the schedules that are built for one host, by their blocks.
const maxSampledBlocks = 512

type profileKey struct {
	algorithm *Algorithm
	kind      coll.Kind
}

// hostLoad is what one host does.
type hostLoad struct {
	rounds  []roundLoad
	sharers int64
	copied  int64 // the blocks that each rank copies to and from the board
	tracked int64 // the blocks of all its ranks
}

// roundLoad is what a host does in a round. But for out and in, it is that of its busiest rank.
type roundLoad struct {
	near, far traffic // to neighbours and to other hosts, or from them if that is more
	out, in   int64   // the blocks that cross its network port
	folded    int64   // the sources of its folds
}

type traffic struct{ transfers, blocks, packed int64 }

func (t *traffic) add(blocks int) {
	t.transfers++
	t.blocks += int64(blocks)
	if blocks > 1 {
		t.packed += int64(blocks)
	}
}

func (t *traffic) raise(to traffic) {
	*t = traffic{max(t.transfers, to.transfers), max(t.blocks, to.blocks), max(t.packed, to.packed)}
}

func (m *Machine) profile(a *Algorithm, k coll.Kind) *profile {
	key := profileKey{a, k}
	if p := m.profiles[key]; p != nil {
		return p
	}
	p := &profile{cut: 1, hosts: make([]hostLoad, len(m.sampled))}
	for i, host := range m.sampled {
		ranks := m.hosts.Hosts[host]
		if m.placement(a, k) != m.flat {
			ranks = ranks[:1]
		}
		// Where each rank has a schedule of its own, one may have to stand for several. The root does not.
		if at := slices.Index(ranks, m.root); at > 0 {
			ranks = slices.Concat(ranks[at:], ranks[:at])
		}
		m.addSchedule(p, &p.hosts[i], m.Schedule(a, schedule.Problem{Kind: k, Root: m.root, Rank: ranks[0]}), 1)
		for some := range slices.Chunk(ranks[1:], 1+len(ranks)*m.hosts.Size()/maxSampledBlocks) {
			m.addSchedule(p, &p.hosts[i], m.Schedule(a, schedule.Problem{Kind: k, Root: m.root, Rank: some[len(some)/2]}), int64(len(some)))
		}
	}
	for _, h := range p.hosts {
		p.rounds = max(p.rounds, len(h.rounds))
	}
	p.onlySends = p.rounds == 2 && p.sharers == 1 && !k.Shape().Folds
	if s := k.Shape(); s.SrcCut || s.DstCut {
		p.cut = 1
	}
	m.profiles[key] = p
	return p
}

// addSchedule adds a schedule to the load of its host, which runs so many like it.
func (m *Machine) addSchedule(p *profile, h *hostLoad, s *schedule.Schedule, times int64) {
	sharers, in, out := int64(len(s.Ranks())), int64(s.Len(schedule.In)), int64(s.Len(schedule.Out))
	p.cut, p.sharers, h.sharers = int64(s.Blocks[schedule.In]), max(p.sharers, sharers), sharers
	// A rank that stages its result on a device has space there for the slabs of all sharers.
	p.width = max(p.width, in, out, sharers*int64(s.Blocks[schedule.Out])/4, int64(len(s.Temps)))
	if sharers > 1 {
		h.copied, h.tracked = int64(s.Blocks[schedule.In]+s.Blocks[schedule.Out]), in+out
	}
	here := m.hosts.HostOf[s.Ranks()[0]]
	count := func(load *roundLoad, transfers []schedule.Transfer) (crossing int64) {
		var near, far traffic
		for _, t := range transfers {
			if m.hosts.HostOf[s.Hosts[t.Peer][0]] == here {
				near.add(len(t.Refs))
			} else {
				far.add(len(t.Refs))
			}
		}
		load.near.raise(near)
		load.far.raise(far)
		return times * far.blocks
	}
	if len(h.rounds) == 0 {
		h.rounds = append(h.rounds, roundLoad{})
	}
	i := 0 // the first is for the folds before any transfer, so that the hosts' rounds line up
	for _, r := range s.Rounds {
		if i > 0 || len(r.Sends)+len(r.Recvs) > 0 {
			i++
		}
		if i == len(h.rounds) {
			h.rounds = append(h.rounds, roundLoad{})
		}
		load := &h.rounds[i]
		load.out += count(load, r.Sends)
		load.in += count(load, r.Recvs)
		var folded int64
		for _, f := range r.Folds {
			folded += int64(len(f.Srcs))
		}
		load.folded = max(load.folded, folded)
	}
}
