package bench

import (
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

func TestModelOnEveryPath(t *testing.T) {
	needNeighbours(t)
	output := succeed(t, "model -device emu -min 32K -max 128K -cell 1ms -format json")
	tables := linesOf[tableNote](t, output, `"record":"table"`)
	cells := linesOf[modelRow](t, output, `"record":"cell"`)
	summaries := linesOf[summary](t, output, `"record":"summary"`)
	if len(tables) != 3 || len(cells) != 3*5*2 || !slices.Equal(summaries, []summary{summarise(cells)}) {
		t.Fatalf("printed\n%s", output)
	}
	for i, r := range cells {
		if r.Host.Operator != "host" || r.Device.Operator != "device" || len(r.Auto.Batches) < minRounds {
			t.Errorf("the settings were not forced, or not timed: %+v", r)
		}
		// The lines hold all that it takes to make the estimates again.
		path := costmodel.Medium(i / 10)
		m := costmodel.Reduction{Kernel: float32Sum, Bytes: r.Bytes, Srcs: r.Sources, Dsts: r.Destinations, Medium: path, Ranks: r.Ranks}
		m.Sharers, m.Slab = r.Ranks, modelSlab(r.Ranks)
		m.Network = costmodel.Network{Latency: r.NetworkLatency, Byte: r.NetworkByte}
		if costs := tables[path].Table.Estimate(m); r.Path != []string{"local", "shm", "tcp"}[path] || micros(costs.Host) != r.HostEstimate || micros(costs.Device) != r.DeviceEstimate {
			t.Errorf("the table gives %+v for %+v", costs, r)
		}
	}
	for i, want := range map[int]string{
		0: "2 device; 1 device", 2: "1 pinned, 1 device; 1 device", 4: "1 pageable, 1 device; 1 device", 6: "2 pageable; 1 pageable",
		10: "1 device; 1 device", 12: "1 device; 1 pinned", 14: "1 device; 1 pageable", 16: "1 pageable; 1 pageable",
		8: "2 device; 1 device", 18: "1 device; 1 device",
	} {
		if r := cells[i]; r.Sources.String()+"; "+r.Destinations.String() != want {
			t.Errorf("%s, %s: from %v to %v, want %s", r.Path, r.Placement, r.Sources, r.Destinations, want)
		}
	}
}

var float32Sum = must(fold.Lookup(fold.Float32, fold.Sum))

func TestSummary(t *testing.T) {
	cell := func(bytes int, host, device, auto float64, choice string) modelRow {
		r := modelRow{
			Path: "shm", Placement: "pinned", Bytes: bytes,
			Host: outcome{Micros: host}, Device: outcome{Micros: device}, Auto: outcome{Micros: auto, Operator: choice},
		}
		r.judge()
		return r
	}
	got := summarise([]modelRow{
		cell(8, 1, 10, 4, "host"),               // close by microseconds alone
		cell(threshold-1, 50, 10, 20, "device"), // both miss
		cell(threshold, 100, 300, 109, "host"),  // close by ratio alone; the threshold misses
		cell(1<<20, 900, 100, 100, "device"),
	})
	want := summary{
		Record: summaryRecord, Cells: 4, HostWins: 2, DeviceWins: 2,
		Auto: score{
			Close: 3, CloseShare: 0.75, ChoseHost: 2, ChoseDevice: 2,
			Worst: worst{4, "shm, pinned, 8 B"}, WorstMiss: worst{2, "shm, pinned, 102399 B"},
		},
		Threshold: score{
			Close: 2, CloseShare: 0.5, ChoseHost: 2, ChoseDevice: 2,
			Worst: worst{5, "shm, pinned, 102399 B"}, WorstMiss: worst{5, "shm, pinned, 102399 B"},
		},
	}
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
	if text := got.String(); !strings.Contains(text, "3 cells, 75.0%") || !strings.Contains(text, "4.00 (shm, pinned, 8 B)") {
		t.Errorf("printed %s", text)
	}
}
