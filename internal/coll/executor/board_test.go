package executor

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/algorithm"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/coll/schedule"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/settings"
)

var boardKinds = []coll.Kind{
	coll.Allreduce, coll.Reduce, coll.ReduceScatter, coll.ReduceScatterv, coll.Allgather, coll.Allgatherv, coll.Bcast, coll.Alltoall,
}

func TestEveryAlgorithmOnBoardsAndAnyMemory(t *testing.T) {
	gpu, peer, far := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1), colltest.OpenGPU(t, 2)
	for name, c := range map[string]struct {
		placement, side string
		memory          []colltest.Memory // nil stands for shared memory
	}{
		"shared memory":             {"aabab", settings.Host, []colltest.Memory{nil}},
		"some shared memory":        {"aaabc", settings.Host, []colltest.Memory{colltest.Heap, nil}},
		"one GPU":                   {"aaabb", settings.Device, []colltest.Memory{gpu.Exportable}},
		"two GPUs, some staged":     {"abaab", settings.Device, []colltest.Memory{gpu.Exportable, peer.Managed, peer.Pooled}},
		"GPUs that are apart":       {"aab", settings.Device, []colltest.Memory{gpu.Exportable, far.Exportable}},
		"a GPU and the host":        {"aabb", settings.Device, []colltest.Memory{gpu.Exportable, colltest.Heap, gpu.Unshared, gpu.Exportable}},
		"a GPU, folded on the host": {"aab", settings.Host, []colltest.Memory{gpu.Exportable}},
	} {
		t.Run(name, func(t *testing.T) {
			f := onBoards(t, c.placement, slab)
			f.policy = colltest.Policy(c.side)
			memory := slices.Clone(f.shared)
			for rank := range memory {
				if m := c.memory[rank%len(c.memory)]; m != nil {
					memory[rank] = m
				}
			}
			// The short suite takes every fifth case, and begins at another one for each number of ranks.
			turn := len(c.placement)
			for _, kind := range boardKinds {
				for _, a := range algorithm.For(kind) {
					// The longer one has more slabs than are in flight, unless the algorithm divides it.
					for i, count := range []int{3, 7*slab/width + 1} {
						turn++
						if testing.Short() && turn%5 != 0 {
							continue
						}
						s := kind.Shape()
						one := colltest.Case{Kind: kind, Count: count, Memory: memory, InPlace: i == 1 && s.SrcCut == s.DstCut && !s.Rooted()}
						if s.Rooted() {
							one.Root = 1 + i
						}
						if a.Name != settings.Direct {
							f.run(one, recorderOf(a))
						}
					}
				}
			}
		})
	}
}

// A block of UnpackedFrom bytes is a message of its own, and is too long for a slot.
func TestLongBlocksOnBoards(t *testing.T) {
	const long = 96 << 10
	f := onBoards(t, "abab", long)
	for _, kind := range []coll.Kind{coll.Allreduce, coll.ReduceScatter, coll.Allgather, coll.Alltoall} {
		f.run(colltest.Case{Kind: kind, Count: (2*long + 8) / width}, named(kind, settings.Hierarchical))
	}
}

// The carrier of an allgather sends the blocks of its two ranks, and receives two.
func TestOnlyShortBlocksAndThoseOfNeighboursArePacked(t *testing.T) {
	const short, long = schedule.UnpackedFrom - width, schedule.UnpackedFrom
	for block, want := range map[int][2]int{short: {2 * short, 2 * short}, long: {long, 0}} {
		f := onBoards(t, "abab", schedule.MaxSlab)
		f.run(colltest.Case{Kind: coll.Allgather, Count: block / width}, named(coll.Allgather, settings.Hierarchical))
		if l := f.executors[0].lanes[0]; [...]int{cap(l.outgoing), cap(l.incoming)} != want {
			t.Errorf("with blocks of %d bytes, %d are packed and %d unpacked, want %v", block, cap(l.outgoing), cap(l.incoming), want)
		}
	}
}

// Otherwise a rank would hold the largest pack buffers of one collective beside the largest temporaries of another.
func TestALaneKeepsOneAllocationForAllCollectives(t *testing.T) {
	const block = 48 << 10
	f := onBoards(t, "abab", schedule.MaxSlab)
	f.run(colltest.Case{Kind: coll.Alltoall, Count: block / width}, named(coll.Alltoall, settings.Hierarchical))
	l := f.executors[0].lanes[0]
	packed := &l.outgoing[:1][0]
	f.run(colltest.Case{Kind: coll.Scan, Count: maxScriptedBlock/width + 1}, named(coll.Scan, settings.Doubling))
	if l.scratch.Size() == 0 || &l.scratch.Bytes()[0] != packed {
		t.Error("the temporaries of the scan are not where the all-to-all has packed its messages")
	}
}

// sent returns the bytes that each rank has sent during a call.
func (f *fixture) sent(c colltest.Case, record recorder) (bytes []int64) {
	for _, x := range f.executors {
		bytes = append(bytes, -x.endpoint.Traffic()[0].Sent)
	}
	f.run(c, record)
	for rank, x := range f.executors {
		bytes[rank] += x.endpoint.Traffic()[0].Sent
	}
	return bytes
}

func TestAShortCallTakesOneMessageFromEachHost(t *testing.T) {
	const header = 72
	f := onBoards(t, "aaaabbbb", slab)
	for kind, blocks := range map[coll.Kind]int64{coll.Barrier: 0, coll.Allreduce: 1, coll.ReduceScatter: 4, coll.Allgather: 4, coll.Alltoall: 16} {
		name := settings.Hierarchical
		if kind == coll.Barrier || kind == coll.Allreduce {
			name = settings.Doubling
		}
		one := header + blocks*2*width
		if got := f.sent(colltest.Case{Kind: kind, Count: 2}, named(kind, name)); !slices.Equal(got, []int64{one, 0, 0, 0, one, 0, 0, 0}) {
			t.Errorf("in the %v the ranks sent %v bytes, want %d from the first of each host", kind, got, one)
		}
		if !f.executors[1].short {
			t.Errorf("the %v did not fit in the slots", kind)
		}
	}
}

func TestTheRanksOfAHostShareItsMessages(t *testing.T) {
	const header, slabs = 72, 12
	f := onBoards(t, "aaaabb", slab)
	const a, b = slabs / 4 * (slab + header), slabs / 2 * (slab + header)
	if got := f.sent(allreduce(slabs*slab), doubling); !slices.Equal(got, []int64{a, a, a, a, b, b}) {
		t.Errorf("the ranks sent %v bytes, want %d on the first host and %d on the second", got, a, b)
	}
}

// Windows start as zeros, so what a call has staged shows in them.
func TestSharedMemoryIsNotStaged(t *testing.T) {
	for _, shared := range []bool{true, false} {
		f, c := onBoards(t, "aab", slab), allreduce(8*slab)
		if shared {
			c.Memory = f.shared
		}
		f.run(c, named(c.Kind, settings.Hierarchical))
		x := f.executors[1]
		window := x.latestWindow(t)
		isUsed := func(at, size int) bool { return slices.Max(window[at:][:size]) != 0 }
		if source, result := isUsed(progressSize, x.sourceSize), isUsed(x.laneAt(0)+x.resultsAt, x.resultSize); source == shared || result == shared {
			t.Errorf("with shared memory %t, the source was staged: %t, and the result: %t", shared, source, result)
		}
	}
}

// latestWindow returns the window that the rank's latest call has given back.
func (x *Executor) latestWindow(t *testing.T) []byte {
	if err := x.stage.Open(new(call.Call), 1); err != nil {
		t.Fatal(err)
	}
	x.stage.OfferHost(false)
	window := x.stage.Member(x.local).Window.Bytes()
	if err := x.stage.Close(false); err != nil {
		t.Fatal(err)
	}
	return window
}

func TestAVectorCrossesTheBusOnceEachWay(t *testing.T) {
	const size = 8 * deviceTempFrom
	gpu, other := colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 2)
	for _, c := range []struct {
		placement, algorithm string
		kernels              int64 // for each slab of the vector
	}{
		{"aaaabbbb", settings.Doubling, 3}, // the host's sum, the result, and its copies
		{"aaab", settings.Hierarchical, 2},
	} {
		f := onBoards(t, c.placement, deviceTempFrom)
		f.policy = colltest.Policy(settings.Device)
		here := int64(strings.Count(c.placement, "a"))
		memory := slices.Repeat([]colltest.Memory{other.Exportable}, len(c.placement))
		copy(memory, slices.Repeat([]colltest.Memory{gpu.Exportable}, int(here)))
		want := colltest.Work{Down: size, Up: size, Within: (here - 1) * size, Kernels: c.kernels * size / deviceTempFrom}
		f.expectWork(allreduce(size, memory...), named(coll.Allreduce, c.algorithm), gpu, want)
		for rank, x := range f.executors[:here] {
			if folds := slices.ContainsFunc(x.lanes, func(l *lane) bool { return l.folds }); folds != (rank == 0) {
				t.Errorf("on %s, rank %d has launched kernels: %t", c.placement, rank, folds)
			}
		}
	}
}

func TestEachGPUFoldsTheSlabsOfItsRanks(t *testing.T) {
	const slabs = 6
	gpus := []*colltest.GPU{colltest.OpenGPU(t, 0), colltest.OpenGPU(t, 1)}
	f := onBoards(t, "aaab", slab)
	f.policy = colltest.Policy(settings.Device)
	c := allreduce(slabs*slab, gpus[0].Exportable, gpus[1].Managed, gpus[0].Exportable, colltest.OpenGPU(t, 2).Exportable)
	calls := f.calls(c)
	gpus[0].Work()
	gpus[1].Work()
	colltest.AllAre(t, f.runAll(calls, named(c.Kind, settings.Hierarchical)), nil)
	for i, share := range []int64{slabs * 2 / 3, slabs / 3} {
		if got := gpus[i].Work(); got.Down != share*slab || got.Up != share*slab {
			t.Errorf("GPU %d did %+v, want %d slabs each way", i, got, share)
		}
	}
	c.ExpectResults(t, calls)
}

func TestNeighboursCallsThatDifferAreAMismatch(t *testing.T) {
	f := onBoards(t, "abb", slab)
	calls := []*call.Call{allreduce(8).Calls(t, 3)[0], allreduce(8).Calls(t, 3)[1], allreduce(9*slab).Calls(t, 3)[2]}
	for rank, err := range f.runAll(calls, doubling) {
		if !errors.Is(err, fault.ErrMismatch) || !strings.Contains(err.Error(), "rank 2 passed 576") {
			t.Errorf("rank %d has the error %v", rank, err)
		}
	}
}

// Rank 1 carries the second slab. It has agreed to the call, and then does nothing more.
func TestANeighbourThatIsLostInTheMiddleIsNamed(t *testing.T) {
	f := onBoards(t, "aab", slab)
	f.comms[0].OnAlive = func(int) bool { return f.executors[0].filled == 0 }
	calls := f.calls(allreduce(2 * slab))
	errs := colltest.Each(len(calls), func(rank int) error {
		if rank != 1 {
			return f.runRank(rank, calls[rank], doubling)
		}
		x := f.executors[rank]
		x.begin(calls[rank], f.pipeline)
		x.layOut(f.schedule(rank, calls[rank], doubling))
		x.inFlight = x.slabs
		return cmp.Or(x.stage.Open(&x.call, x.layOutBoard()), x.agree(f.ctx, f.policy))
	})
	for _, rank := range []int{0, 2} {
		if lost, ok := errors.AsType[*fault.Fault](errs[rank]); !ok || lost.Rank != 1 || errs[1] != nil {
			t.Errorf("the errors are %v, want the loss of rank 1", errs)
		}
	}
}
