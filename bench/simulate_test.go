package bench

import (
	"os"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/executor"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

func modelled(t *testing.T, flags string) []modelledRow {
	return linesOf[modelledRow](t, succeed(t, "simulate -format json "+flags), `"record":"modelled"`)
}

func TestSimulateOnCasesWorkedOut(t *testing.T) {
	const network = " -latency 10us -overhead 1us -bandwidth 1"
	// A rank has a record for each block, and for each transfer of a round.
	memory := func(temps, transfers int) int {
		s := &schedule.Schedule{
			Placement: schedule.OnePerHost(1), Temps: make([]schedule.TempBlock, temps),
			Rounds: []schedule.Round{{Sends: make([]schedule.Transfer, transfers)}},
		}
		return executor.Memory(s, schedule.Pipeline{Slab: 1, Lanes: 1}, 0, false)
	}
	for flags, want := range map[string]struct {
		algorithm string
		us        float64
		usage
	}{
		// There are 16 rounds with a peer on either side, and in the last the two are the same
		// rank.
		"-collective barrier -n 65536 -per-host 1": {"doubling", 16 * 11, usage{31, memory(2, 2)}},
		// 10 rounds that each fold two vectors, in three temporaries. Operands on a device have a copy each.
		"-n 1024 -per-host 1 -sizes 256": {"doubling", 10 * (11 + 0.256 + 0.01024), usage{10, 5*256 + memory(5, 2)}},
		// In each of two rounds, 16 blocks of 64 KiB leave a host. A rank stores blocks from 7
		// others, and has copies of the 16 that its operands have on a device.
		"-n 8 -per-host 4 -cyclic -sizes 512K -algorithm direct": {"direct", 2*(11+1048.576) + 10.48576, usage{4, 23<<16 + memory(23, 14)}},
	} {
		rows := modelled(t, flags+network)
		if len(rows) != 1 || rows[0].Algorithm != want.algorithm || !near(*rows[0].Micros, want.us) || rows[0].usage != want.usage {
			t.Errorf("%s: got %+v in %v µs, want %+v", flags, rows, *rows[0].Micros, want)
		}
	}
}

func TestSimulateCoversEveryCollective(t *testing.T) {
	rows := modelled(t, "-collective all -n 4,100 -per-host 6 -sizes 8,1M")
	if len(rows) != 2*len(timedKinds)-1 {
		t.Fatalf("%d rows", len(rows))
	}
	for _, r := range rows {
		if r.Ranks != 100 || r.Hosts != 17 || *r.FastestMicros <= 0 || *r.Micros < *r.FastestMicros || r.Connections < 1 || r.Bytes <= 8 && r.Connections > 21 {
			t.Errorf("%+v", r)
		}
	}
}

func TestSimulateSaysThatItModels(t *testing.T) {
	output := succeed(t, "simulate -collective alltoall -n 1024 -per-host 512 -sizes 16G -bandwidth 0.01")
	for _, want := range []string{"Modelled, not measured", "0.01 GB/s", "modelled µs", "over 50 days"} {
		if !strings.Contains(output, want) {
			t.Errorf("no %q in\n%s", want, output)
		}
	}
}

// The whole of it takes minutes, and is part of make test-scale.
func TestStagingStaysUnder64MiB(t *testing.T) {
	cases := []string{"-collective allreduce -n 65536", "-collective alltoall,reducescatter,allgather -n 256"}
	if os.Getenv("GOMPI_TEST_SCALE") != "" {
		cases = nil
		for _, placement := range []string{"-per-host 1", "-per-host 8", "-per-host 8 -cyclic", "-per-host 96"} {
			for _, name := range append(algorithm.Names(), "auto") {
				cases = append(cases, "-collective all -n 256,2048,65536 -algorithm "+name+" "+placement)
			}
		}
	}
	for _, flags := range cases {
		for _, r := range modelled(t, flags+" -sizes 8,4K,1M,1G") {
			if r.Memory >= 64<<20 {
				t.Errorf("%s: %+v", flags, r)
			}
		}
	}
}
