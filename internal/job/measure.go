package job

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/job/netcost"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/settings"
)

const (
	// maxMeasuring bounds the measurement of the network, on any network.
	maxMeasuring = 2 * time.Second
	// manyPairs measure in a job that has the machines for them, so that no one machine decides the median.
	manyPairs = 3
	// flowsBetweenMachines is enough to find more than one flow carries, where a network caps each.
	flowsBetweenMachines = 4
)

// rankPair is two ranks that measure the network between them.
type rankPair struct{ measures, answers int }

// choosePairs returns the pairs that measure, of which there are none if all ranks are neighbours. No machine is
// in two pairs. The machines of a pair are half the job apart, since adjacent ones tend to share a switch.
func choosePairs(peers []peerInfo, labels []int) (pairs []rankPair) {
	var firsts []int // the first rank of each machine
	seen := map[string]bool{}
	for rank, p := range peers {
		if !seen[p.Machine] {
			seen[p.Machine] = true
			firsts = append(firsts, rank)
		}
	}
	half, count := len(firsts)/2, 1
	if half == 0 {
		if other := slices.IndexFunc(labels, func(label int) bool { return label != labels[0] }); other > 0 {
			return []rankPair{{0, other}}
		}
		return nil
	}
	if half >= manyPairs {
		count = manyPairs
	}
	for i := range count {
		at := i * half / count
		pairs = append(pairs, rankPair{firsts[at], firsts[at+half]})
	}
	return pairs
}

// measurement is one rank's part in measuring the network. The zero value is that of a rank in no pair.
type measurement struct {
	peer     int
	measures bool
	pair     *netcost.Pair
	err      error // why this rank could not do its part
}

// serveAndMeasure begins to accept connections, and sets Topology.Network. It fails only if a round of start-up does.
func (j *Job) serveAndMeasure(ctx context.Context) (err error) {
	t := &j.Topology
	pairs := choosePairs(j.network.peers, t.Labels)
	fixed, isFixed := j.platform.FixedNetwork()
	var m measurement
	if !isFixed {
		m = j.openMeasurement(pairs) // it listens, which it cannot do once connections are served
	}
	j.network.serve(j.Control.Serve)
	began := time.Now()
	switch {
	case pairs == nil:
		return nil
	case isFixed:
		t.Network = fixed
	default:
		if t.Network, err = j.agreeOnNetwork(ctx, &m); err != nil {
			return err
		}
	}
	if m.err != nil {
		j.Logger.Warn("could not measure the network, so collectives may choose slower algorithms",
			"peer", m.peer, "host", j.network.HostName(m.peer), "cause", m.err)
	}
	j.Logger.Info("the network between hosts", "latency", time.Duration(t.Network.Latency/1000),
		"message", time.Duration(t.Network.Message/1000), "MB/s", float64(1e7/max(t.Network.Byte, 1))/10,
		"took", time.Since(began).Round(time.Microsecond))
	return nil
}

func (j *Job) openMeasurement(pairs []rankPair) (m measurement) {
	rank, n := j.Topology.Rank, j.network
	i := slices.IndexFunc(pairs, func(p rankPair) bool { return p.measures == rank || p.answers == rank })
	if i < 0 {
		return m
	}
	m.peer, m.measures = pairs[i].measures, pairs[i].measures == rank
	if m.measures {
		m.peer = pairs[i].answers
	}
	networks := make([]link.Network, 1)
	if n.spansMachines() {
		networks = make([]link.Network, flowsBetweenMachines)
	}
	providers := j.Config.providers()
	for flow := range networks {
		networks[flow] = n.forTransport(len(providers) + flow)
	}
	tcp := slices.IndexFunc(providers, func(p link.Provider) bool { return p.Traits().Name == settings.TCP })
	m.pair, m.err = netcost.Open(providers[tcp], link.Resources{Rank: rank, Size: j.Topology.Size, Logger: j.Logger}, m.peer, networks)
	return m
}

// agreeOnNetwork runs two rounds of start-up. After the first, all ranks serve connections. The pairs then
// measure, while the other ranks sleep in the second, which gives the results to all.
func (j *Job) agreeOnNetwork(ctx context.Context, m *measurement) (topology.Network, error) {
	defer j.logIfLate()()
	defer m.close()
	deadline, _ := ctx.Deadline() // Start has set one
	timesLeft, err := exchange(ctx, j.session, time.Until(deadline))
	if err != nil {
		return topology.Network{}, err
	}
	// The first deadline to pass would fail Init on all ranks.
	measuring, stop := context.WithTimeout(ctx, min(maxMeasuring, slices.Min(timesLeft)/4))
	var answering sync.WaitGroup
	defer answering.Wait()
	defer stop()
	var mine topology.Network
	switch {
	case m.pair == nil:
	case m.measures:
		mine, m.err = m.pair.Measure(measuring)
		m.close()
	default:
		answering.Go(func() { m.pair.Answer(measuring) })
	}
	results, err := exchange(ctx, j.session, mine)
	return allowForCrowding(netcost.Combine(results), j.network.peers), err
}

// allowForCrowding doubles the time of a message if the ranks of any machine outnumber its cores. The pairs have measured
// with a core for each end, whereas in a collective the two ends then take turns.
func allowForCrowding(n topology.Network, peers []peerInfo) topology.Network {
	byKernel := map[string][]peerInfo{}
	for _, p := range peers {
		byKernel[p.Kernel] = append(byKernel[p.Kernel], p)
	}
	for kernel, ranks := range byKernel {
		if crowded(ranks, kernel) {
			n.Message *= 2
			break
		}
	}
	return n
}

func (m *measurement) close() {
	if m.pair != nil {
		m.err, m.pair = errors.Join(m.err, m.pair.Close()), nil
	}
}
