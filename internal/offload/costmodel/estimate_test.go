package costmodel

import (
	"math"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
)

const sampleSlab = 512 << 10

func sumOf(t *testing.T, kind fold.Kind) *fold.Kernel {
	t.Helper()
	k, err := fold.Lookup(kind, fold.Sum)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func tally(places ...Place) (t PlaceCounts) {
	for _, p := range places {
		t[p]++
	}
	return t
}

// everyMessage returns each path and placement, with no size yet.
func everyMessage(k *fold.Kernel) (all []Reduction) {
	for dst := range Places {
		for src := range Places {
			for other := range Places {
				all = append(all, Reduction{Kernel: k, Dsts: tally(dst), Srcs: tally(src, other)})
			}
			for _, ranks := range []int{2, 7} {
				for _, m := range []Reduction{
					{Sharers: 1},
					{Sharers: 2, Neighbours: 1},
					{Sharers: ranks, Switch: sampleSwitch, SmallUpload: sampleSmallUpload},
					{Sharers: ranks, Switch: sampleSwitch, SmallUpload: sampleSmallUpload, Neighbours: ranks - 1},
				} {
					m.Kernel, m.Dsts, m.Srcs, m.Ranks, m.Slab = k, tally(dst), tally(src), ranks, sampleSlab
					for _, m.Medium = range []Medium{Links, Board} {
						all = append(all, m)
					}
					m.Unexportable = m.Srcs[Resident]
					all = append(all, m)
					m.Dsts = PlaceCounts{} // a rank that is not the root
					all = append(all, m)
				}
			}
		}
	}
	return all
}

func TestEstimateIsPure(t *testing.T) {
	table, messages := sample(), everyMessage(sumOf(t, fold.Float32))
	costs := make([]Costs, len(messages))
	for i := range messages {
		messages[i].Bytes = 1 << (i % 30)
		costs[i] = table.Estimate(messages[i])
	}
	allocations := testing.AllocsPerRun(3, func() {
		for i, m := range slices.Backward(messages) {
			if table.Estimate(m) != costs[i] {
				t.Fatalf("two answers for message %d", i)
			}
		}
	})
	if allocations != 0 {
		t.Errorf("%g allocations", allocations)
	}
	if *table != *sample() {
		t.Error("the table changed")
	}
}

func TestCostsAreFiniteAndGrowWithSize(t *testing.T) {
	table := sample()
	for _, k := range fold.Builtins() {
		for _, m := range everyMessage(k) {
			var small Costs
			for _, m.Bytes = range []int{0, 16, 16 << 20, 1 << 40} {
				c := table.Estimate(m)
				if !(c.Host >= small.Host && c.Device >= small.Device) || m.Bytes > 0 && min(c.Host, c.Device) == 0 || math.IsInf(c.Host+c.Device, 0) {
					t.Fatalf("%+v costs %v, and a smaller one %v", m, c, small)
				}
				small = c
			}
		}
	}
}

func TestCostsOfPlainFolds(t *testing.T) {
	const n = 3 << 20
	k, table := sumOf(t, fold.Float32), sample()
	local := func(dst, a, b Place) Costs {
		return table.Estimate(Reduction{Kernel: k, Bytes: n, Dsts: tally(dst), Srcs: tally(a, b)})
	}
	for _, c := range []struct {
		what      string
		got, want float64
	}{
		{"a kernel on device memory", local(Resident, Resident, Resident).Device, 10e-6 + 3*n/3000e9},
		{"a kernel that reads pinned memory", local(Resident, Pinned, Resident).Device, 10e-6 + n/40e9},
		{"a kernel that writes pinned memory", local(Pinned, Resident, Resident).Device, 10e-6 + n/45e9},
		{"the host on its own memory", local(Pageable, Pinned, Pageable).Host, 20e-9 + n/10e9},
	} {
		if !near(c.got, c.want) {
			t.Errorf("%s: %g, want %g", c.what, c.got, c.want)
		}
	}
}

func TestEachOperatorWinsSomewhere(t *testing.T) {
	fast, slow := sumOf(t, fold.Float32), sumOf(t, fold.Float8E4M3)
	onDevice, onHost := tally(Resident), tally(Pageable)
	for _, c := range []struct {
		what   string
		m      Reduction
		device bool
	}{
		{"small, on the device", Reduction{Kernel: fast, Bytes: 8, Dsts: onDevice, Srcs: tally(Resident, Resident)}, true},
		{"large, on the device", Reduction{Kernel: fast, Bytes: 64 << 20, Dsts: onDevice, Srcs: tally(Resident, Resident)}, true},
		{"small, pinned", Reduction{Kernel: fast, Bytes: 4 << 10, Dsts: tally(Pinned), Srcs: tally(Pinned, Pinned)}, false},
		{"large, pinned", Reduction{Kernel: fast, Bytes: 64 << 20, Dsts: tally(Pinned), Srcs: tally(Pinned, Pinned)}, true},
		{"large, pageable", Reduction{Kernel: fast, Bytes: 64 << 20, Dsts: onHost, Srcs: tally(Pageable, Pageable)}, false},
		{"large, pageable, slow on the host", Reduction{Kernel: slow, Bytes: 64 << 20, Dsts: onHost, Srcs: tally(Pageable, Pageable)}, true},
		{"neighbours on one device", Reduction{Kernel: fast, Bytes: 8, Dsts: onDevice, Srcs: onDevice, Medium: Board, Ranks: 2, Sharers: 2, Switch: sampleSwitch, SmallUpload: sampleSmallUpload}, true},
		{"neighbours on the host", Reduction{Kernel: fast, Bytes: 16 << 10, Dsts: onHost, Srcs: onHost, Medium: Board, Ranks: 2, Sharers: 2, Switch: sampleSwitch, SmallUpload: sampleSmallUpload}, false},
		{"host operands over links", Reduction{Kernel: fast, Bytes: 16 << 10, Dsts: onHost, Srcs: onHost, Medium: Links, Ranks: 2, Slab: sampleSlab}, false},
	} {
		if costs := sample().Estimate(c.m); (costs.Device < costs.Host) != c.device {
			t.Errorf("%s: %+v", c.what, costs)
		}
	}
}

func TestEveryMeasurementCounts(t *testing.T) {
	k := sumOf(t, fold.BFloat16)
	slower := map[string]func(*Table){
		"launch":      func(t *Table) { t.Launch *= 2 },
		"queue":       func(t *Table) { t.Queue *= 2 },
		"device rate": func(t *Table) { t.DeviceRate[WidthIndex(2)] /= 2 },
		"host rate":   func(t *Table) { t.HostRate[fold.BFloat16][fold.Sum] /= 100 },
	}
	for i, c := range sample().Curves() {
		slower[c.Name] = func(t *Table) { *t.Curves()[i].Curve = line(1e-3, 1e9) }
	}
	for name, change := range slower {
		before, after := sample(), sample()
		change(after)
		if !slices.ContainsFunc(everyMessage(k), func(m Reduction) bool {
			m.Bytes = 1 << 20
			was, is := before.Estimate(m), after.Estimate(m)
			return is.Host > was.Host || is.Device > was.Device
		}) {
			t.Errorf("no message costs more when %s is slower", name)
		}
	}
}

func TestSharingADeviceCostsSwitches(t *testing.T) {
	m := Reduction{Kernel: sumOf(t, fold.Float32), Bytes: 1 << 10, Dsts: tally(Resident), Srcs: tally(Resident), Medium: Links, Ranks: 2, Slab: sampleSlab}
	alone := sample().Estimate(m)
	m.Sharers, m.Switch, m.SmallUpload = 2, sampleSwitch, sampleSmallUpload
	if shared := sample().Estimate(m); shared.Host < alone.Host+sampleSwitch || shared.Device < alone.Device+sampleSwitch {
		t.Errorf("alone %v, shared %v", alone, shared)
	}
}

func TestAUserOperatorIsTheHosts(t *testing.T) {
	k, err := fold.Resolve[int32](fold.Func("mine", func(_, _, _ []int32) {}))
	if err != nil {
		t.Fatal(err)
	}
	c := sample().Estimate(Reduction{Kernel: k, Bytes: 1 << 20, Dsts: tally(Resident), Srcs: tally(Resident, Resident)})
	if math.IsInf(c.Host, 0) || !math.IsInf(c.Device, 1) {
		t.Errorf("got %+v", c)
	}
}

func TestAWideResultCostsMoreOnEitherSide(t *testing.T) {
	table, narrow := sample(), sumOf(t, fold.BFloat16)
	wide, err := narrow.Wide()
	if err != nil {
		t.Fatal(err)
	}
	cost := func(k *fold.Kernel) Costs {
		return table.Estimate(Reduction{Kernel: k, Bytes: 64 << 20, Srcs: tally(Resident, Resident), Dsts: tally(Resident)})
	}
	if w, n := cost(wide), cost(narrow); w.Host <= n.Host || w.Device <= n.Device {
		t.Errorf("a wide sum costs %+v, and the rounded one %+v", w, n)
	}
}
