// Package p2ptest gives the ranks of a test their endpoints, joined by a fabric in memory, without a
// job around them. Each rank owns its buffers.
package p2ptest

import (
	"testing"

	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
)

// Rank is what one rank needs in order to send and receive.
type Rank struct {
	Topology *topology.Topology
	Endpoint *p2p.Endpoint
}

// OnOwnHosts returns ranks that are each on a host of their own. The test's cleanup closes them.
func OnOwnHosts(t testing.TB, size int, fabric *linktest.Fabric) []Rank {
	topologies, labels := make([]*topology.Topology, size), allRanks(size)
	for rank := range topologies {
		topologies[rank] = &topology.Topology{Rank: rank, Size: size, Local: []int{rank}, Labels: labels}
	}
	return connect(t, topologies, fabric)
}

// Neighbours returns ranks that share a segment, and so can have boards and lend device memory. Their
// messages still go through the fabric. It skips the test on a system without shared memory.
func Neighbours(t testing.TB, size int, fabric *linktest.Fabric) []Rank {
	return OnHosts(t, make([]int, size), fabric)
}

// OnHosts is Neighbours for several hosts. A rank's label is the lowest rank of its host.
func OnHosts(t testing.TB, labels []int, fabric *linktest.Fabric) []Rank {
	topologies, hosts := make([]*topology.Topology, len(labels)), map[int][]int{}
	for rank, label := range labels {
		hosts[label] = append(hosts[label], rank)
	}
	for _, ranks := range hosts {
		for local, segment := range linktest.Segments(t, len(ranks)) {
			topologies[ranks[local]] = &topology.Topology{Rank: ranks[local], Size: len(labels), Local: ranks, Labels: labels, Segment: segment}
		}
	}
	return connect(t, topologies, fabric)
}

func allRanks(size int) []int {
	ranks := make([]int, size)
	for rank := range ranks {
		ranks[rank] = rank
	}
	return ranks
}

func connect(t testing.TB, topologies []*topology.Topology, fabric *linktest.Fabric) []Rank {
	ranks := make([]Rank, len(topologies))
	for rank, top := range topologies {
		e, err := p2p.Open(p2p.Config{
			Rank: rank, Size: top.Size, Providers: []link.Provider{fabric}, Neighbours: top, Segment: top.Segment,
		})
		if err != nil {
			t.Fatal(err)
		}
		e.Exporter = &exporter{rank, ranks}
		t.Cleanup(func() {
			if err := e.Close(); err != nil {
				t.Error(err)
			}
			e.Imports.Close()
		})
		ranks[rank] = Rank{top, e}
	}
	return ranks
}

// exporter recalls a rank's device memory directly from the other ranks' mappings.
type exporter struct {
	rank  int
	ranks []Rank
}

func (e *exporter) Export(v offload.View) (offload.Ref, bool) { return offload.Export(v, e) }

func (e *exporter) Recall(id uint64) (unmapped bool) {
	unmapped = true
	for _, other := range e.ranks {
		unmapped = other.Endpoint.Imports.Drop(e.rank, id) && unmapped
	}
	return unmapped
}
