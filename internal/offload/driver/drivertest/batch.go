package drivertest

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/foldtest"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// margin is the least number of canaries on each side of an operand.
const margin = 128

// A shape says how to call a kernel. Its operands are numbered sources first.
type shape struct {
	pass    fold.Pass
	count   int
	sources int
	fresh   int      // destinations with memory of their own
	inPlace []int    // sources that are destinations too
	skews   []int    // per operand, cyclically: how far off alignment, in the element's own
	pinned  []bool   // per operand, cyclically
	data    [][]byte // the sources, if not random
}

func (s shape) String() string {
	return fmt.Sprintf("%+v, count %d, %d sources, %d destinations and in place %v, skews %v, pinned %v",
		s.pass, s.count, s.sources, s.fresh, s.inPlace, s.skews, s.pinned)
}

// allKernels returns all that a back end has built in.
func (r *fixture) allKernels() []*fold.Kernel {
	return r.some(slices.Concat(fold.Builtins(), fold.Derived()))
}

// alignment is Go's for items of k that have the given size.
func alignment(k *fold.Kernel, size int) int {
	switch {
	case k.Program != nil:
		return k.Program.Align
	case k.Type.Kind == fold.Complex64:
		return 4
	}
	return min(size, 8)
}

func nameOf(k *fold.Kernel) string {
	if k.IsWide() {
		return k.Type.Name + "-" + k.Name + "-wide"
	}
	return k.Type.Name + "-" + k.Name
}

// An arena is an allocation with many operands in it, and the host's copy of its contents.
type arena struct {
	alloc         func(size int) driver.Allocation
	block         driver.Allocation
	before, after []byte
}

// A place is where an operand is.
type place struct {
	arena *arena
	span
}

func (p place) addr() driver.Addr { return at(p.arena.block, p.offset) }
func (p place) before() []byte    { return p.arena.before[p.offset:][:p.size] }
func (p place) after() []byte     { return p.arena.after[p.offset:][:p.size] }

// add appends an operand of canaries, skew bytes past a multiple of the margin.
func (a *arena) add(size, skew int) place {
	from := len(a.before)
	offset := (from+margin-1)/margin*margin + margin + skew
	a.before = append(a.before, filled(offset+size+margin-from, canary)...)
	return place{a, span{offset, size}}
}

// A call is a shape with its operands in place.
type call struct {
	shape
	dsts, srcs []place
}

// The arenas of a batch.
const (
	deviceArena = iota
	pinnedArena
	managedArena
	unsharedArena
	arenaCount
)

// A batch runs many kernels between one upload and one download, which keeps a GPU busy.
type batch struct {
	arenas [arenaCount]arena
	owner  *fixture // of the allocations
}

func (r *fixture) newBatch() *batch {
	of := func(kind driver.Kind) arena {
		return arena{alloc: func(size int) driver.Allocation { return r.alloc(kind, size) }}
	}
	return &batch{owner: r, arenas: [...]arena{
		deviceArena:   of(driver.DeviceMemory),
		pinnedArena:   of(driver.PinnedMemory),
		managedArena:  of(r.managedIfAny()),
		unsharedArena: {alloc: r.unshared},
	}}
}

// reset forgets every operand.
func (b *batch) reset() {
	for i := range b.arenas {
		b.arenas[i].before = b.arenas[i].before[:0]
	}
}

// An oracle says what is wrong with the result of folding srcs.
type oracle func(k *fold.Kernel, pass fold.Pass, srcs [][]byte, results [][]byte) error

func againstReference(k *fold.Kernel, pass fold.Pass, srcs, results [][]byte) error {
	return compare(k, pass, results, foldtest.Reference(k, pass, srcs))
}

func compare(k *fold.Kernel, pass fold.Pass, results [][]byte, want []byte) error {
	for i, got := range results {
		if bytes.Equal(got, want) {
			continue
		}
		if err := foldtest.Diff(got, want, k, pass.ToPartial); err != nil {
			return fmt.Errorf("destination %d: %w", i, err)
		}
	}
	return nil
}

// check runs k in every shape. It reports the first few wrong results, and any byte
// outside the destinations that changed. Only an error from the device ends the test.
func (b *batch) check(k *fold.Kernel, shapes []shape, verify oracle) {
	r := b.owner
	calls := b.layOut(k, shapes)
	b.run(k, calls)
	wrong := 0
	for _, c := range calls {
		var srcs, results [][]byte
		for _, p := range c.srcs {
			srcs = append(srcs, p.before())
		}
		for _, p := range c.dsts {
			results = append(results, p.after())
		}
		err := verify(k, c.pass, srcs, results)
		if err == nil {
			err = checkStrayWrites(c.dsts, c.srcs)
		}
		if err != nil {
			wrong++
			if wrong <= 2 {
				r.Errorf("%s, %v: %v", nameOf(k), c.shape, err)
			}
		}
	}
	if wrong > 2 {
		r.Errorf("%s: %d of %d calls are wrong", nameOf(k), wrong, len(calls))
	}
	for i := range b.arenas {
		a := &b.arenas[i]
		if offset := firstDifference(a.after, a.before); offset >= 0 && wrong == 0 {
			r.Errorf("%s: byte %d of the allocation, far from any operand, has changed", nameOf(k), offset)
		}
	}
}

// checkStrayWrites puts back what the destinations held, and then looks for changes in and
// around the operands.
func checkStrayWrites(dsts, srcs []place) error {
	for _, p := range dsts {
		copy(p.after(), p.before())
	}
	for i, p := range slices.Concat(srcs, dsts) {
		around := place{p.arena, span{p.offset - margin, p.size + 2*margin}}
		if offset := firstDifference(around.after(), around.before()); offset >= 0 {
			return fmt.Errorf("byte %d of operand %d, which has %d, has changed", offset-margin, i, p.size)
		}
	}
	return nil
}

// layOut gives every operand its place and every source its values.
func (b *batch) layOut(k *fold.Kernel, shapes []shape) []call {
	b.reset()
	calls := make([]call, len(shapes))
	for n, s := range shapes {
		c := &calls[n]
		c.shape = s
		dstSize, srcSize := k.Widths(s.pass)
		locate := func(operand, size int) place {
			a := &b.arenas[deviceArena]
			if cyclic(s.pinned, operand) {
				a = &b.arenas[pinnedArena]
			}
			return a.add(s.count*size, cyclic(s.skews, operand)*alignment(k, size))
		}
		for i := range s.sources {
			p := locate(i, srcSize)
			if s.data != nil {
				copy(p.before(), s.data[i])
			} else {
				foldtest.Fill(p.before(), k, s.pass.FromPartial, uint64(n<<8+i))
			}
			c.srcs = append(c.srcs, p)
		}
		for i := range s.fresh {
			c.dsts = append(c.dsts, locate(s.sources+i, dstSize))
		}
		for _, i := range s.inPlace {
			c.dsts = append(c.dsts, c.srcs[i])
		}
	}
	return calls
}

func cyclic[T any](values []T, i int) (value T) {
	if len(values) == 0 {
		return value
	}
	return values[i%len(values)]
}

func (b *batch) run(k *fold.Kernel, calls []call) {
	r := b.owner
	b.upload(nameOf(k))
	for _, c := range calls {
		addrs := addresses(slices.Concat(c.dsts, c.srcs))
		passed := slices.Clone(addrs)
		if err := r.stream.Fold(k, c.pass, passed[:len(c.dsts)], passed[len(c.dsts):], c.count); err != nil {
			b.must(nameOf(k), c.String(), err)
		}
		if !slices.Equal(passed, addrs) {
			r.Fatalf("%s, %v: Fold changed its caller's slices", nameOf(k), c.shape)
		}
		clear(passed) // the back end may not keep them
	}
	b.download(nameOf(k))
}

func (b *batch) must(name, what string, err error) {
	if err != nil {
		b.owner.Fatalf("%s, %s: %v", name, what, err)
	}
}

// upload gives the operands their addresses and their contents.
func (b *batch) upload(name string) {
	for i := range b.arenas {
		a := &b.arenas[i]
		if len(a.before) > a.block.Size {
			a.block = a.alloc(2 * len(a.before))
		}
		if len(a.before) > 0 {
			b.must(name, "upload", b.owner.stream.Upload(a.block.Addr, a.before))
		}
	}
}

// download waits for the kernels and reads the arenas back.
func (b *batch) download(name string) {
	s := b.owner.stream
	b.must(name, "running", poll(s.Done))
	for i := range b.arenas {
		a := &b.arenas[i]
		a.after = slices.Grow(a.after[:0], len(a.before))[:len(a.before)]
		if len(a.after) > 0 {
			b.must(name, "download", s.Download(a.after, a.block.Addr))
		}
	}
}
