package algorithm

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// Link holds what messages cost, in picoseconds. They are integers so that every rank
// computes the same costs, on any processor.
type Link struct {
	Latency int64 // from a message's last byte leaving to its arrival
	Message int64 // between two messages that a rank sends, or two that it receives
	Byte    int64 // for each byte; the ranks of a host share its network port in each direction
}

// Network holds the costs of messages and of folds.
type Network struct {
	IntraNode, InterNode Link  // between neighbours, and between any others
	Fold                 int64 // for each byte of a source that is folded or copied
}

// NetworkWith returns the costs of hosts that are joined by a link. Those within a host are approximate constants.
func NetworkWith(between Link) Network {
	return Network{IntraNode: Link{2e5, 1e5, 100}, InterNode: between, Fold: 20}
}

// maxHostBlocks bounds the blocks of all the sources of a host, where each has one for every rank. A rank keeps track of
// all of them, so beyond that the ranks work without the board.
const maxHostBlocks = 1 << 14

// Machine is a placement of ranks on a network.
type Machine struct {
	Network
	hosts, flat *schedule.Placement // they are the same if every rank has a host of its own
	maxSlab     int
	fullest     int   // the most ranks on a host
	sampled     []int // the hosts whose schedules stand for those of all
	profiles    map[profileKey]*profile

	root     int  // of the schedules from which the costs are taken
	noBoards bool // every algorithm works rank by rank
	variants map[variant]*Machine
}

// variant tells apart the machines that For derives from one.
type variant struct {
	rootsHost int  // how many ranks it has
	amid      bool // the root is not the first of them, so a tree of ranks does not line up with the hosts
	noBoards  bool
}

// NewMachine returns the machine of a placement, on which slabs have at most maxSlab bytes. It takes O(p log p) time.
func NewMachine(net Network, p *schedule.Placement, maxSlab int) *Machine {
	m := &Machine{Network: net, hosts: p, flat: p, maxSlab: maxSlab, profiles: map[profileKey]*profile{}, variants: map[variant]*Machine{}}
	if len(p.Hosts) < p.Size() {
		m.flat = schedule.OnePerHost(p.Size())
	}
	ranks, subtrees := make([]int, len(p.Hosts)), make([]int, len(p.Hosts))
	for _, t := range p.Subtrees {
		ranks[p.HostOf[t.First]] += t.Size
		subtrees[p.HostOf[t.First]]++
	}
	m.fullest = slices.Max(ranks)
	// In the algorithms that treat hosts differently, the first and the last have most to do.
	m.sampled = []int{
		0, len(p.Hosts) - 1,
		slices.Index(ranks, m.fullest), slices.Index(ranks, slices.Min(ranks)), slices.Index(subtrees, slices.Max(subtrees)),
	}
	slices.Sort(m.sampled)
	m.sampled = slices.Compact(m.sampled)
	return m
}

// For returns the machine on which to choose how a collective with a root runs, with the boards or without. So that few sets of costs
// are kept, the first or the middle rank of the first host that is as large as the root's stands for the root.
func (m *Machine) For(root int, noBoards bool) *Machine {
	hosts := m.hosts.Hosts
	key := variant{len(hosts[m.hosts.HostOf[root]]), m.hosts.Local[root] > 0, noBoards}
	if key == (variant{rootsHost: len(hosts[0])}) {
		return m
	}
	if m.variants[key] == nil {
		v, host := *m, slices.IndexFunc(hosts, func(ranks []int) bool { return len(ranks) == key.rootsHost })
		v.root, v.noBoards, v.profiles, v.variants = hosts[host][0], noBoards, map[profileKey]*profile{}, nil
		if key.amid {
			v.root = hosts[host][key.rootsHost/2]
		}
		if !slices.Contains(m.sampled, host) {
			v.sampled = append(slices.Clone(m.sampled), host)
		}
		m.variants[key] = &v
	}
	return m.variants[key]
}

// placement returns the placement for which an algorithm records its schedules. If all ranks are on one host, a
// schedule runs only what their board cannot.
func (m *Machine) placement(a *Algorithm, k coll.Kind) *schedule.Placement {
	tooMany := k.Shape().SrcCut && m.fullest*m.hosts.Size() > maxHostBlocks
	if a.traits&byHost == 0 || len(m.hosts.Hosts) == 1 || tooMany || m.noBoards {
		return m.flat
	}
	return m.hosts
}

// Schedule returns the schedule of a rank. It fills in the problem's placement.
func (m *Machine) Schedule(a *Algorithm, p schedule.Problem) *schedule.Schedule {
	p.Placement = m.placement(a, p.Kind)
	return schedule.Build(a.record, p)
}
