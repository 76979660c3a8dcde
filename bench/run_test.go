package bench

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func near(a, b float64) bool { return math.Abs(a-b) <= 0.01*b+2e-4 }

func TestLocalCoversTheMatrix(t *testing.T) {
	rows := linesOf[localRow](t, succeed(t, "local -on none -type all -op all -sources 3 -sizes 100 -batch 1ns -format json"), "")
	if len(rows) != len(fold.Builtins()) {
		t.Fatalf("%d rows for %d kernels", len(rows), len(fold.Builtins()))
	}
	for i, k := range fold.Builtins() {
		r := rows[i]
		if r.Type != nameOf(k.Type.Kind) || r.Op != nameOf(k.Code) || r.Bytes != 100-100%k.Type.Size || !near(r.Bandwidth, 4e-3*float64(r.Bytes)/r.Micros) {
			t.Errorf("%s on %s: %+v", k.Name, k.Type.Name, r)
		}
	}
}

func TestLocalTargets(t *testing.T) {
	before := fold.Active()
	on := before.String() + ",emu:1,none"
	var got []string
	for _, r := range linesOf[localRow](t, succeed(t, "local -on "+on+" -inplace -sizes 20K -batch 1ns -format json"), "") {
		got = append(got, r.On)
	}
	if !slices.Equal(got, []string{before.String(), "emu:1", "none"}) || fold.Active() != before {
		t.Errorf("ran on %q for %s, and left the level at %v", got, on, fold.Active())
	}
}

func TestWhatADeviceLacksIsNotTimed(t *testing.T) {
	whole := backends["emu"]
	defer func() { backends["emu"] = whole }()
	lesser, open := whole, ranktest.Isolate(t, driver.Float64, driver.Managed)
	lesser.open = open
	backends["emu"] = lesser
	if _, stderr, status := gompibench(t, "local -on emu -type float64 -sizes 64"); status == 0 || !strings.Contains(stderr, "lacks exact float64") {
		t.Errorf("float64 gives status %d and %q", status, stderr)
	}
	d := must(open(0))
	defer func() { check(d.Close()) }()
	lesser.open = func(int) (*accel.Device, error) { return d, nil } // the ranks leave theirs open
	backends["emu"] = lesser
	output := succeed(t, "allreduce -goroutines -device emu -memory all -sizes 64 -batch 1ns -format json")
	if len(linesOf[collectiveRow](t, output, "")) != len(allMemories)-1 || strings.Contains(output, string(managedMemory)) {
		t.Errorf("all kinds of memory give\n%s", output)
	}
}

func TestCollectivesInEveryMemory(t *testing.T) {
	needNeighbours(t)
	for line, busFactor := range map[string]float64{
		"allreduce -n 3 -produce -type bfloat16 -op avg": 4.0 / 3,
		"allreduce -inplace -type locint32 -op minloc":   1,
		"reduce -inplace -produce -type bool -op xor":    1,
		"reduce -n 3":                         1,
		"allreduce -n 3 -goroutines -produce": 4.0 / 3,
	} {
		output := succeed(t, line+" -transport shm,tcp -memory all -device emu -sizes 20001 -batch 1ns -format json")
		rows := linesOf[collectiveRow](t, output, "")
		if len(rows) != 2*len(allMemories) {
			t.Fatalf("%s printed\n%s", line, output)
		}
		for i, r := range rows {
			if r.Transport != []string{"shm", "tcp"}[i/len(allMemories)] || r.Memory != allMemories[i%len(allMemories)] || r.Algorithm == "" ||
				!near(r.AlgorithmBandwidth, 1e-3*float64(r.Bytes)/r.Micros) || !near(r.BusBandwidth, busFactor*r.AlgorithmBandwidth) {
				t.Errorf("%s: row %d is %+v", line, i, r)
			}
		}
	}
}

func TestProduceRewritesTheSourceBeforeEveryCall(t *testing.T) {
	device := must(emu.Open(0))
	defer device.Close()
	k := must(fold.Lookup(fold.Uint8, fold.Sum))
	ranktest.Run(t, 2, comm.Config{}, func(ctx context.Context, c *comm.Comm) (err error) {
		a := arena{device: device}
		defer a.freeInto(&err)
		for _, m := range []memory{hostMemory, deviceMemory} {
			for _, size := range []int{7, 8} {
				v := must(a.source(m, size, k, c.Rank()))
				check(elements[fold.Uint8].collective(ctx, c, call{kind: coll.Allreduce, op: reduce.Sum, dst: v, src: v, produce: true, with: 3})(5))
				if err := verify(v, []byte{6}, k); err != nil {
					return fmt.Errorf("%s memory: %w", m, err)
				}
			}
		}
		return nil
	})
}

func TestTheHostLoopDoesNotAllocate(t *testing.T) {
	ranktest.Run(t, 1, comm.Config{}, func(ctx context.Context, c *comm.Comm) (err error) {
		l := elements[fold.Float32].collective(ctx, c, call{
			kind: coll.Allreduce, op: reduce.Sum, dst: offload.BytesView(pageAligned(8)), src: offload.BytesView(pageAligned(8)), produce: true,
		})
		if n := testing.AllocsPerRun(100, func() { err = l(10) }); n != 0 {
			return fmt.Errorf("%v allocations", n)
		}
		return err
	})
}

func TestVerifySeesAnyWrongElement(t *testing.T) {
	k := must(fold.Lookup(fold.Float32, fold.Sum))
	one, s := expected(k, 3), pageAligned(checkPiece+100_000)
	v := offload.BytesView(s)
	check(load(v, one))
	if err := verify(v, one, k); err != nil {
		t.Fatal(err)
	}
	for _, at := range []int{0, checkPiece, len(s) - 4} {
		s[at] ^= 1
		if verify(v, one, k) == nil {
			t.Errorf("missed a wrong bit in byte %d", at)
		}
		s[at] ^= 1
	}
	if verify(v.Range(4096, 4096), one, k) == nil || verify(v, expected(k, 2), k) == nil {
		t.Error("missed a misplaced slab, or a source left out")
	}
}

func TestMemset(t *testing.T) {
	for name, set := range map[string]func([]byte, byte){"native": memset, "portable": memsetByBlocks} {
		for _, n := range slices.Concat(series(1000, 70_000, 2), []int{2047, 2048}, upTo(300)) {
			for _, offset := range []int{64, 65, 95} {
				got := make([]byte, offset+n+64)
				set(got[offset:offset+n], 0x3c)
				if want := slices.Concat(make([]byte, offset), bytes.Repeat([]byte{0x3c}, n), make([]byte, 64)); !bytes.Equal(got, want) {
					t.Fatalf("%s: %d bytes at offset %d are wrong", name, n, offset)
				}
			}
		}
	}
}

func upTo(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}

func TestParseSizes(t *testing.T) {
	for text, want := range map[string][]int{
		"8": {8}, "8b": {8}, "16k": {16 << 10}, "4mib": {4 << 20}, "1gb": {1 << 30},
		"8:32": {8, 16, 32}, "8:1k:8": {8, 64, 512, 1024}, "5:5": {5},
		"0": nil, "-8": nil, "1.5k": nil, "k": nil, "8i": nil, "17g": nil, "32:8": nil, "8:": nil, "8:32:1": nil, "8:32:2:2": nil,
	} {
		got, err := parseSizes(text)
		if (err != nil) != (want == nil) || err == nil && !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
}
