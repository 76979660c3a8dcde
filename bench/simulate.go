package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/settings"
)

// These limits keep the cost of one slab from overflowing.
const (
	maxModelled  = 1 << 16
	maxPerHost   = 1 << 10
	maxDelay     = time.Second
	minBandwidth = 0.01
	maxBandwidth = 1000
)

// usualLink is about what TCP costs between two hosts of a cluster.
var usualLink = algorithm.Link{Latency: 2e6, Message: 6e6, Byte: 300}

// simulateBench predicts the time of collectives on a cluster that the flags describe.
type simulateBench struct {
	*options
	collectives []coll.Kind
	ranks       []int
	sizes       sizeFlags
	perHost     int
	cyclic      bool
	setting     string
	network     algorithm.Network
}

func (b *simulateBench) declare(f *flag.FlagSet) {
	b.network = algorithm.NetworkWith(usualLink)
	far := &b.network.InterNode
	list(f, &b.collectives, "collective", "allreduce", "a `list` of collectives, or all", namesOrAll(timedKinds))
	list(f, &b.ranks, "n", "16,256,4096,65536", "a `list` of numbers of ranks", each(wholeNumber(2, maxModelled)))
	single(f, &b.perHost, "per-host", "8", "the `number` of ranks on a host", wholeNumber(1, maxPerHost))
	f.BoolVar(&b.cyclic, "cyclic", false, "deal the ranks out to the hosts in turn, and not in blocks")
	b.sizes.declare(f, defaultSizes)
	single(f, &b.setting, "algorithm", settings.Auto, "auto, or an algorithm's `name`",
		oneOf(append([]string{settings.Auto}, algorithm.Names()...)...))
	single(f, &far.Latency, "latency", delay(far.Latency).String(), "the `time` that a message is on its way between hosts", parseDelay)
	single(f, &far.Message, "overhead", delay(far.Message).String(), "the `time` that a rank spends on a message between hosts", parseDelay)
	single(f, &far.Byte, "bandwidth", figures.Short(bandwidth(far.Byte)), "the `GB/s` into a host, and out of it", parseBandwidth)
}

// The model counts picoseconds.
func delay(ps int64) time.Duration    { return time.Duration(ps / 1000) }
func bandwidth(perByte int64) float64 { return 1000 / float64(perByte) }

func parseDelay(text string) (int64, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > maxDelay {
		return 0, fmt.Errorf("want a time from 0 to %v, such as 5us", maxDelay)
	}
	return d.Nanoseconds() * 1000, nil
}

func parseBandwidth(text string) (int64, error) {
	if rate, err := strconv.ParseFloat(text, 64); err == nil && rate >= minBandwidth && rate <= maxBandwidth {
		return int64(math.Round(1000 / rate)), nil
	}
	return 0, fmt.Errorf("want GB/s from %v to %v, such as 12.5", minBandwidth, maxBandwidth)
}

func (b *simulateBench) sizesOf(k coll.Kind, ranks int) []int {
	if k == coll.Barrier {
		return []int{0}
	}
	return b.sizes.ofBlock(blocksOf(*k.Shape(), ranks), 1)
}

func (b *simulateBench) prepare() (rows int, _ error) {
	if b.ranks = slices.DeleteFunc(b.ranks, func(n int) bool { return n <= b.perHost }); len(b.ranks) == 0 {
		return 0, errors.New("the model is of several hosts: -n must be above -per-host")
	}
	if err := b.sizes.prepare(); err != nil {
		return 0, err
	}
	for _, k := range b.collectives {
		for _, ranks := range b.ranks {
			rows += len(b.sizesOf(k, ranks))
		}
	}
	return rows, nil
}

func (b *simulateBench) run(_ context.Context, out *report) error {
	far := b.network.InterNode
	err := out.note(assumptions{"assumptions", b.perHost, b.cyclic, float64(far.Latency) / 1e6, float64(far.Message) / 1e6, figures.Rounded(bandwidth(far.Byte))})
	if err != nil {
		return err
	}
	return b.profiled("simulate", func() error {
		for _, ranks := range b.ranks {
			if err := b.runOn(b.place(ranks), out); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *simulateBench) place(ranks int) *schedule.Placement {
	labels, hosts := make([]int, ranks), (ranks+b.perHost-1)/b.perHost
	for rank := range labels {
		labels[rank] = rank / b.perHost
		if b.cyclic {
			labels[rank] = rank % hosts
		}
	}
	return schedule.Place(labels)
}

func (b *simulateBench) runOn(p *schedule.Placement, out *report) error {
	m := algorithm.NewMachine(b.network, p, schedule.MaxSlab)
	for _, k := range b.collectives {
		needs, sizes := map[*algorithm.Algorithm][]usage{}, b.sizesOf(k, p.Size())
		for i, bytes := range sizes {
			a := m.Choose(b.setting, k, bytes)
			if needs[a] == nil {
				needs[a] = usageOf(m, p, a, k, sizes)
			}
			fastest := slices.MinFunc(algorithm.For(k), func(x, y *algorithm.Algorithm) int {
				return cmp.Compare(m.Cost(x, k, bytes), m.Cost(y, k, bytes))
			})
			err := out.add(modelledRow{
				Record: "modelled", Collective: k.String(), Ranks: p.Size(), Hosts: len(p.Hosts), Bytes: bytes,
				Algorithm: a.Name, Micros: modelledMicros(m.Cost(a, k, bytes)), usage: needs[a][i],
				Fastest: fastest.Name, FastestMicros: modelledMicros(m.Cost(fastest, k, bytes)),
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// modelledMicros returns nil for a time beyond what the model can count.
func modelledMicros(ps int64) *float64 {
	if ps == math.MaxInt64 {
		return nil
	}
	return new(figures.Rounded(float64(ps) / 1e6))
}

// usage holds the most connections and temporary memory that any rank needs.
type usage struct {
	Connections int `json:"connections"`
	Memory      int `json:"memory_bytes"`
}

// usageOf returns the usage for each size, with the operands on the host or on a device, whichever needs more. It only
// builds the schedules of the ranks that are likely to need most: the root, those at the ends of its host, and those of
// the last subtrees.
func usageOf(m *algorithm.Machine, p *schedule.Placement, a *algorithm.Algorithm, k coll.Kind, sizes []int) []usage {
	needs, ranks, first := make([]usage, len(sizes)), p.Size(), p.Hosts[0]
	sample := []int{0, 1, first[len(first)-1], ranks / 2, ranks - 1}
	slices.Sort(sample)
	for _, rank := range slices.Compact(sample) {
		s := m.Schedule(a, schedule.Problem{Kind: k, Rank: rank})
		remote := slices.DeleteFunc(s.Peers(), func(peer int) bool { return p.HostOf[s.Hosts[peer][0]] == p.HostOf[rank] })
		for i, bytes := range sizes {
			pipeline, block := m.Pipeline(a, k, bytes), bytes
			if !k.Shape().SrcCut {
				block = (bytes + s.Blocks[schedule.In] - 1) / s.Blocks[schedule.In]
			}
			memory := max(executor.Memory(s, pipeline, block, false), executor.Memory(s, pipeline, block, true))
			needs[i] = usage{max(needs[i].Connections, len(remote)), max(needs[i].Memory, memory)}
		}
	}
	return needs
}
