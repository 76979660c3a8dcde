package drivertest

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/exprtest"
)

func testFlags(r *fixture) {
	r.need(driver.Flags)
	b := r.allocWith(driver.PinnedMemory, filled(8*50, 0))
	flags := unsafe.Slice((*atomic.Uint64)(b.Host), 50)
	op := func(kind driver.FlagKind, flag int, value uint64) driver.FlagOp {
		return driver.FlagOp{Kind: kind, Flag: at(b, 8*flag), Value: value}
	}
	defer flags[0].Store(1 << 40)
	ops := []driver.FlagOp{op(driver.StoreLowHalf, 0, 7), op(driver.AwaitFlag, 0, 1<<33), op(driver.StoreLowHalf, 0, 0)}
	flags[0].Store(3 << 62) // negative, whatever its lower half is
	for i := 1; i < len(flags); i++ {
		ops = append(ops, op(driver.StoreFlag, i, uint64(i)<<35))
	}
	r.must(r.stream.Flags(ops))
	r.must(poll(func() (bool, error) { return flags[0].Load() == 3<<62|7, nil }))
	r.expectBlocked("a wait for a negative flag", r.stream.Done)
	flags[0].Store(1<<33 - 1)
	r.expectBlocked("a wait for a flag that is one short", r.stream.Done)
	flags[0].Store(1<<34 | 5)
	r.sync()
	for i := range flags {
		if got, want := flags[i].Load(), max(uint64(i)<<35, 1<<34); got != want {
			r.Errorf("flag %d is %#x, want %#x", i, got, want)
		}
	}
}

// A guardedWork is kernels that overwrite dst with something else than zeros. src holds noise.
type guardedWork struct {
	name    string
	kernels int
	queue   func(q driver.Kernels, dst, src driver.Addr, size int) error
}

func (r *fixture) guardedWorks() []guardedWork {
	folding := func(k *fold.Kernel, sources int) func(driver.Kernels, driver.Addr, driver.Addr, int) error {
		return func(q driver.Kernels, dst, src driver.Addr, size int) error {
			srcs := make([]driver.Addr, sources)
			for i := range srcs {
				srcs[i] = src
			}
			return q.Fold(k, fold.Pass{Ranks: sources}, []driver.Addr{dst}, srcs, max(size/k.Type.Size, 1))
		}
	}
	moving := func(n int) func(driver.Kernels, driver.Addr, driver.Addr, int) error {
		return func(q driver.Kernels, dst, src driver.Addr, size int) error {
			var moves []driver.Move
			var operands []driver.Addr
			for i := range n {
				offset := driver.Addr(i * (size / n))
				moves, operands = append(moves, driver.Move{Size: size / n, Srcs: 1, Dsts: 1}), append(operands, src+offset, dst+offset)
			}
			return q.Move(moves, operands)
		}
	}
	sum, defined := r.sumOf(fold.Uint8), exprtest.Random(0)
	largest, err := fold.Lookup(fold.Uint8, fold.Max)
	r.must(errors.Join(err, r.device.Load(defined)))
	return []guardedWork{
		{"Sum", 1, folding(sum, 3)},
		{"Max", 1, folding(largest, 2)},
		{"ManySources", 1, folding(sum, 2*driver.MaxOperands+1)},
		{"Defined", 1, folding(defined, 1)},
		{"FewMoves", 1, moving(2)},
		{"ManyMoves", 1, moving(20)},
		{"Parts", 1, func(q driver.Kernels, dst, src driver.Addr, size int) error {
			parts := []driver.Part{{Count: size / 2}, {First: size / 2, Count: size / 2}}
			return q.FoldParts(sum, []driver.Addr{dst, dst + driver.Addr(size/2)}, []driver.Addr{src, src}, parts)
		}},
		{"Scan", 1, func(q driver.Kernels, dst, src driver.Addr, size int) error {
			return q.Scan(sum, []driver.Addr{dst}, []driver.Addr{src}, size)
		}},
		{"TwoKernels", 2, func(q driver.Kernels, dst, src driver.Addr, size int) error {
			return errors.Join(moving(1)(q, dst, src, size), folding(sum, 2)(q, dst, dst, size))
		}},
	}
}

func testGuard(r *fixture) {
	r.need(driver.Guards)
	for _, w := range r.guardedWorks() {
		for _, size := range []int{640, r.scale(64<<10, 64<<10, 8<<20)} {
			r.run(fmt.Sprint(w.name, size), func(r *fixture) { r.checkGuard(w, size) })
		}
	}
}

// checkGuard has one stream stand for all ranks in turn, since no kernel waits for another.
func (r *fixture) checkGuard(w guardedWork, size int) {
	const ranks = 35 // more than a warp has threads
	src, dst := r.allocWith(driver.DeviceMemory, noise(size, 1)), r.allocWith(driver.DeviceMemory, filled(size, 0))
	r.must(w.queue(r.stream, dst.Addr, src.Addr, size))
	want := r.download(dst.Addr, size)
	memory := r.allocWith(driver.PinnedMemory, filled(ranks*driver.GuardLine, 0))
	state := r.allocWith(driver.DeviceMemory, filled(driver.GuardStateSize(ranks), 0))
	words := unsafe.Slice((*driver.GuardWords)(memory.Host), ranks)
	// Odd ranks have tickets.
	ticket := func(rank, run int) uint64 { return uint64(rank%2*run) << 33 }
	for run := 1; run <= 3; run++ {
		aborts, last := run == 3, run*5
		r.must(r.stream.Fill(dst.Addr, 0, 1, size))
		for step := 1; step <= ranks; step++ {
			rank := (last + step) % ranks
			if rank == last {
				r.expect("the destination before the last rank arrives", dst.Addr, filled(size, 0))
			}
			if rank == last && aborts {
				words[rank].Abort.Store(1)
			}
			g := driver.Guard{Words: memory.Addr, State: state.Addr, Ticket: ticket(rank, run), Rank: uint32(rank), Ranks: ranks}
			r.must(w.queue(r.stream.Guarded(g, w.kernels), dst.Addr, src.Addr, size))
		}
		ended := run
		if aborts {
			ended, want = run-1, filled(size, 0)
		}
		r.expect("the destination", dst.Addr, want)
		for rank := range words {
			x := &words[rank]
			expected := [...]uint64{uint64(run), uint64(ended), 0, uint64(1 - rank%2), ticket(rank, ended), ticket(rank, run)}
			if aborts {
				expected[3] = 0
			}
			if aborts && rank == last {
				expected[0] = driver.AbortedRun
			}
			got := [...]uint64{uint64(x.Begun.Load()), uint64(x.Ended.Load()), uint64(x.Busy.Load()), x.Flag.Load(), x.Finished.Load(), x.Exited.Load()}
			if got != expected {
				r.Fatalf("after run %d the words of rank %d are %#x, want %#x", run, rank, got, expected)
			}
		}
	}
}

// A guardedPair is the memory of two ranks' guards. Their work doubles x.
type guardedPair struct {
	guards [2]driver.Guard
	words  []driver.GuardWords
	x      driver.Addr
	size   int
}

func (r *fixture) newGuardedPair(size int) *guardedPair {
	p := &guardedPair{x: r.allocWith(driver.DeviceMemory, filled(size, 1)).Addr, size: size}
	memory := r.allocWith(driver.PinnedMemory, filled(len(p.guards)*driver.GuardLine, 0))
	state := r.allocWith(driver.DeviceMemory, filled(driver.GuardStateSize(len(p.guards)), 0))
	p.words = unsafe.Slice((*driver.GuardWords)(memory.Host), len(p.guards))
	for rank := range p.guards {
		p.guards[rank] = driver.Guard{Words: memory.Addr, State: state.Addr, Rank: uint32(rank), Ranks: uint32(len(p.guards))}
	}
	return p
}

func (r *fixture) arrive(s driver.Stream, p *guardedPair, rank int) {
	r.must(s.Guarded(p.guards[rank], 1).Fold(r.sumOf(fold.Uint8), fold.Pass{Ranks: 2}, []driver.Addr{p.x}, []driver.Addr{p.x, p.x}, p.size))
}

func testAbortLag(r *fixture) {
	r.need(driver.Guards)
	p := r.newGuardedPair(64)
	run := func(what string, lag time.Duration, want byte) {
		for rank := range p.guards {
			p.guards[rank].AbortLag = lag
			r.arrive(r.stream, p, rank)
		}
		r.expect(what, p.x, filled(p.size, want))
	}
	run("the first run", time.Hour, 2)
	p.words[1].Abort.Store(1)
	run("a run within the lag, which does not read the abort word", time.Hour, 4)
	time.Sleep(2 * time.Millisecond)
	run("a run after the lag", time.Millisecond, 4)
	run("a run just after that one", time.Millisecond, 4)
}

// Only the guard clears its flag. A wait that saw the previous run's would let the stream go on without a result.
func testGuardInAGraph(r *fixture) {
	r.need(driver.Guards, driver.Capture)
	for _, size := range []int{64, 64 << 10} {
		p, early := r.newGuardedPair(size), r.newStream()
		r.must(r.device.LoadBuiltIn())
		flag := p.guards[0].Words + driver.Addr(unsafe.Offsetof(p.words[0].Flag))
		r.must(early.BeginCapture())
		r.arrive(early, p, 0)
		r.must(early.Flags([]driver.FlagOp{{Kind: driver.AwaitFlag, Flag: flag, Value: 1}}))
		g, err := early.EndCapture()
		r.must(err)
		atEnd(r.T, g.Close)
		for run := 1; run <= 3; run++ {
			r.must(early.Launch(g))
			r.must(poll(func() (bool, error) { return p.words[0].Begun.Load() == uint32(run), nil }))
			r.expectBlocked("a run at which one rank has arrived", early.Done)
			r.arrive(r.stream, p, 1)
			r.must(poll(early.Done))
			r.expect("the result", p.x, filled(size, 1<<run))
		}
	}
}
