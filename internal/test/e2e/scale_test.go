package e2e

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/reduce"
)

const (
	scaleVariable = "GOMPI_TEST_SCALE"
	mib           = 1 << 20
)

// checked makes a call with Sum, and checks its result without allocating. Element i of block
// b of the source of rank r is (2r+1)(i+1+b<<32), so the sum over the first n ranks is n²
// times the second factor.
func checked(ctx context.Context, c *comm.Comm, s step, alloc func(n int) []int64) error {
	sh, me := s.kind.Shape(), c.Rank()
	dstCounts, srcCounts := s.counts(me)
	dst, src := operands(s, me, alloc)
	rest := src
	for block, n := range srcCounts {
		for i := range rest[:n] {
			rest[i] = int64(2*me+1) * int64(i+1+block<<32)
		}
		rest = rest[n:]
	}
	if err := call(ctx, c, s, dst, src); err != nil {
		return fmt.Errorf("%v: %w", s, err)
	}
	for from, n := range dstCounts {
		first, end := sh.Sources(me, s.ranks, s.root)
		if sh.DstCut {
			first, end = from, from+1
		}
		factor, block := int64(end*end-first*first), 0
		if sh.SrcCut {
			block = me
		}
		for i, got := range dst[:n] {
			if want := factor * int64(i+1+block<<32); got != want {
				return fmt.Errorf("%v: element %d of block %d is %d, want %d", s, i, from, got, want)
			}
		}
		dst = dst[n:]
	}
	return nil
}

// sized returns a step whose largest operand has at most the given number of elements.
func sized(k coll.Kind, ranks, elements int, inPlace bool) step {
	s := step{kind: k, op: reduce.Sum, ranks: ranks, root: ranks / 3, count: elements, inPlace: inPlace}
	if k.Shape().SrcCut || k.Shape().DstCut {
		s.count /= ranks
	}
	return s
}

func TestSixtyFourProcessesFinishEveryCollective(t *testing.T) {
	optIn(t, scaleVariable)
	const ranks = 64
	for _, n := range networks {
		t.Run(n.name, func(t *testing.T) {
			n.job(ranks, "auto").Spawn(t, func(ctx context.Context, c *comm.Comm) error {
				for i, elements := range []int{ranks, 4 * ranks, 100 * ranks, 200_000} {
					for k := range withData {
						if err := checked(ctx, c, sized(k, ranks, elements, i%2 == 1), func(n int) []int64 { return make([]int64, n) }); err != nil {
							return err
						}
					}
				}
				return collective.Barrier(ctx, c)
			})
		})
	}
}

// kibibytes reads a field of a file in /proc/self.
func kibibytes(file, field string) (int, error) {
	text, err := os.ReadFile("/proc/self/" + file)
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("no %s in:\n%s", field, text)
	}
	return strconv.Atoi(string(match[1]))
}

// footprint is the most memory that a process has had, in KiB.
type footprint struct {
	before   int // resident before the first collective, with the runtime's records of the buffer
	resident int // with the code, the Go runtime and all the shared memory that it has touched
	shared   int // the part of that which is shared memory
	share    int // the same, with each page divided among the processes that have touched it
}

// own counts a shared page once among all ranks. A rank reads the windows of all its neighbours, so their sum is what the
// host holds, and not what each rank does.
func (f footprint) own() int { return f.resident - f.shared + f.share }

// update raises the footprint to the present one.
func (f *footprint) update() error {
	resident, residentErr := kibibytes("status", "VmHWM")
	shared, sharedErr := kibibytes("status", "RssShmem")
	share, err := kibibytes("smaps_rollup", "Pss_Shmem")
	*f = footprint{cmp.Or(f.before, resident), resident, max(f.shared, shared), max(f.share, share)}
	return errors.Join(residentErr, sharedErr, err)
}

const footprintFormat = "footprint %d %d %d %d\n"

// overhead runs a collective of each family in place, on one buffer for each rank. It checks the memory that each process
// has of its own, and returns the most MiB that the collectives have added to it.
func overhead(t *testing.T, n network, ranks, bytes int) (added float64) {
	t.Run(fmt.Sprintf("%d MiB on %d", bytes/mib, ranks), func(t *testing.T) {
		outcomes := n.job(ranks, "auto").Outcomes(t, func(ctx context.Context, c *comm.Comm) error {
			buffer := make([]int64, bytes/8)
			for i := range buffer {
				buffer[i] = -1 // so that all of it is resident throughout
			}
			var f footprint
			if err := f.update(); err != nil {
				return err
			}
			for _, k := range []coll.Kind{coll.Allreduce, coll.Reduce, coll.ReduceScatter, coll.Scan, coll.Bcast, coll.Gather, coll.Scatter, coll.Allgather, coll.Alltoall} {
				err := checked(ctx, c, sized(k, ranks, len(buffer), true), func(n int) []int64 { return buffer[:n] })
				if err := errors.Join(err, f.update(), collective.Barrier(ctx, c)); err != nil {
					return err
				}
			}
			fmt.Printf(footprintFormat, f.before, f.resident, f.shared, f.share)
			return nil
		})
		var most, resident float64
		beyondBuffer := func(kib int) float64 { return float64(kib<<10-bytes) / mib }
		for rank, o := range outcomes {
			var f footprint
			_, err := fmt.Sscanf(o.Output, footprintFormat, &f.before, &f.resident, &f.shared, &f.share)
			if o.Status != 0 || err != nil || f.resident<<10 < bytes {
				t.Fatalf("rank %d ended with status %d:\n%s", rank, o.Status, o.Output)
			}
			most, resident = max(most, beyondBuffer(f.own())), max(resident, beyondBuffer(f.resident))
			added = max(added, float64(f.own()-f.before)/1024)
		}
		t.Logf("%.1f MiB beyond the buffer, of which the collectives took %.1f; %.1f if shared pages count in full", most, added, resident)
		if most > 64 {
			t.Error("that is more than 64 MiB")
		}
		if readsManyWindows := n.hostOf != nil && ranks > 8; !readsManyWindows && resident > 64 {
			t.Error("the resident size is more than 64 MiB")
		}
	})
	return added
}

// It needs about 6 GiB of free memory.
func TestMemoryDoesNotGrowWithTheMessage(t *testing.T) {
	optIn(t, scaleVariable)
	const noise = 4 // MiB; it depends on when the collector runs and which messages are unexpected
	for _, n := range networks[:3] {
		t.Run(n.name, func(t *testing.T) {
			if small, large := overhead(t, n, 8, 64*mib), overhead(t, n, 8, 640*mib); small > 0 && large > small+noise {
				t.Errorf("ten times the message takes %.1f MiB more", large-small)
			}
			overhead(t, n, 64, 64*mib)
		})
	}
}
