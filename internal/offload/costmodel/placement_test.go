package costmodel

import (
	"testing"

	"github.com/gompirun/gompi/internal/fold"
)

// amongRanks returns one of four ranks' part in a sum. Each has its own GPU and host.
func amongRanks(t *testing.T, medium Medium, place Place, bytes int) Reduction {
	return Reduction{
		Kernel: sumOf(t, fold.Float32), Bytes: bytes, Srcs: tally(place), Dsts: tally(place),
		Medium: medium, Ranks: 4, Sharers: 1, Slab: sampleSlab,
	}
}

// compare returns the costs of m before and after a change.
func compare(m Reduction, change func(*Reduction)) (before, after Costs) {
	before = sample().Estimate(m)
	change(&m)
	return before, sample().Estimate(m)
}

func TestSharersDivideTheBus(t *testing.T) {
	for _, medium := range []Medium{Board, Links} {
		m := amongRanks(t, medium, Resident, 64<<20)
		for m.Sharers = 1; m.Sharers < m.Ranks; m.Sharers++ {
			if fewer, more := compare(m, func(m *Reduction) { m.Sharers++ }); more.Host <= fewer.Host {
				t.Errorf("%v: the host side costs %g with %d sharers, and %g with one more", medium, fewer.Host, m.Sharers, more.Host)
			}
		}
	}
}

func TestAKernelOnOneGPUCrossesNoLink(t *testing.T) {
	apart, together := compare(amongRanks(t, Board, Resident, 64<<20), func(m *Reduction) { m.Sharers = m.Ranks })
	if together.Device >= apart.Device {
		t.Errorf("the device side costs %g on one GPU, and %g on four", together.Device, apart.Device)
	}
}

func TestTimeSlicingCostsOnlyThoseWhoShare(t *testing.T) {
	slice := func(m *Reduction) { m.Switch, m.SmallUpload = sampleSwitch, sampleSmallUpload }
	var dearer Costs
	for _, m := range everyMessage(sumOf(t, fold.Float32)) {
		m.Bytes, m.Switch, m.SmallUpload = 1<<10, 0, 0
		withMPS, without := compare(m, slice)
		if without.Host < withMPS.Host || without.Device < withMPS.Device || m.Sharers <= 1 && without != withMPS {
			t.Fatalf("%+v costs %v, and %v if its GPU is time-sliced", m, withMPS, without)
		}
		dearer = Costs{max(dearer.Host, without.Host-withMPS.Host), max(dearer.Device, without.Device-withMPS.Device)}
	}
	if min(dearer.Host, dearer.Device) < sampleSwitch {
		t.Errorf("time slicing adds at most %v, which is less than one switch", dearer)
	}
}

func TestEachNeighbourMakesMessagesCheaper(t *testing.T) {
	for _, place := range []Place{Pageable, Resident} {
		m := amongRanks(t, Links, place, 64<<20)
		for m.Neighbours = 0; m.Neighbours < m.Ranks-1; m.Neighbours++ {
			if fewer, more := compare(m, func(m *Reduction) { m.Neighbours++ }); more.Host >= fewer.Host || more.Device >= fewer.Device {
				t.Errorf("%v memory costs %v with %d neighbours, and %v with one more", tally(place), fewer, m.Neighbours, more)
			}
		}
	}
}

func TestSmallSlabsCostMoreSteps(t *testing.T) {
	shrink := func(m *Reduction) { m.Slab = 1 << 10 }
	m := amongRanks(t, Links, Resident, 64<<20)
	for _, m.Neighbours = range []int{0, m.Ranks - 1} {
		if large, small := compare(m, shrink); small.Host <= large.Host || small.Device <= large.Device {
			t.Errorf("with %d neighbours, large slabs cost %v and small ones %v", m.Neighbours, large, small)
		}
	}
	if large, small := compare(amongRanks(t, Links, Resident, 64), shrink); small != large {
		t.Errorf("a vector that fits either slab costs %v and %v", large, small)
	}
}

func TestAPeersMemoryCostsTheKernelItsLink(t *testing.T) {
	m := Reduction{Kernel: sumOf(t, fold.Float32), Bytes: 64 << 20, Dsts: tally(Resident), Srcs: tally(Resident, Resident)}
	for _, step := range []struct {
		what   string
		change func(*Reduction)
	}{
		{"one source", func(m *Reduction) { m.PeerSrcs++ }},
		{"the other source", func(m *Reduction) { m.PeerSrcs++ }},
		{"the destination", func(m *Reduction) { m.PeerDsts++ }},
	} {
		if own, peers := compare(m, step.change); peers.Device <= own.Device || peers.Host < own.Host {
			t.Errorf("moving %s to a peer changes the costs from %v to %v", step.what, own, peers)
		}
		step.change(&m)
	}
}

func TestIsolatedNeighboursPayForTheBusOnEitherSide(t *testing.T) {
	k, err := fold.Lookup(fold.Float32, fold.Sum)
	if err != nil {
		t.Fatal(err)
	}
	table, resident := sample(), PlaceCounts{Resident: 1}
	for _, medium := range []Medium{Board, Links} {
		m := Reduction{Kernel: k, Bytes: 8 << 20, Srcs: resident, Dsts: resident, Medium: medium, Ranks: 2, Sharers: 2, Neighbours: 1, Slab: neighbourSlab}
		mapped := table.Estimate(m)
		m.Isolated = true
		isolated, bus := table.Estimate(m), table.Down.At(8<<20)+table.Up.At(8<<20)
		if isolated.Host != mapped.Host || isolated.Device < bus || mapped.Device >= bus {
			t.Errorf("on the %v path the costs are %v, and %v with mapping; the copies take %g", medium, isolated, mapped, bus)
		}
	}
}
