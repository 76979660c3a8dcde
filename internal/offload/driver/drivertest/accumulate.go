package drivertest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/fold/exact/exacttest"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/race"
	"github.com/gompirun/gompi/internal/test/seed"
)

// A summer has the memory for exact sums on a fixture's stream.
type summer struct {
	*fixture
	random        *rand.Rand
	result, state driver.Allocation
}

// The result of a summer has a canary of resultAt bytes on either side.
const resultAt = 3 * driver.SumAlignment

func (r *fixture) newSummer() *summer {
	return &summer{
		fixture: r, random: rand.New(rand.NewPCG(seed.Fresh(r), 0)),
		result: r.alloc(driver.PinnedMemory, driver.SumSize+2*resultAt),
		state:  r.allocWith(driver.DeviceMemory, filled(driver.AccumulateStateSize, 0)),
	}
}

func (s *summer) accumulation(terms exact.Terms, x, y driver.Addr, count int) driver.Accumulation {
	return driver.Accumulation{Terms: terms, X: x, Y: y, Count: count, Sum: at(s.result, resultAt), State: s.state.Addr}
}

// sum runs one kernel, and checks that it writes nothing but its result.
func (s *summer) sum(terms exact.Terms, x, y driver.Addr, count int) *exact.Sum {
	s.Helper()
	result := hostBytes(s.result)
	copy(result, filled(len(result), canary))
	s.must(s.stream.Accumulate(s.accumulation(terms, x, y, count)))
	s.expect("the state", s.state.Addr, filled(driver.AccumulateStateSize, 0))
	s.equal("the bytes before the sum", result[:resultAt], filled(resultAt, canary))
	s.equal("the bytes after the sum", result[resultAt+driver.SumSize:], filled(resultAt, canary))
	sum := *(*exact.Sum)(pointer(result[resultAt:]))
	return &sum
}

func (s *summer) upload(in exacttest.Input, x, y driver.Addr) {
	s.Helper()
	xBytes, yBytes := in.Bytes()
	s.must(s.stream.Upload(x, xBytes))
	if in.Y != nil {
		s.must(s.stream.Upload(y, yBytes))
	}
}

// check puts an input at x and y, and holds its sum to math/big.
func (s *summer) check(where string, in exacttest.Input, x, y driver.Addr) {
	s.Helper()
	s.upload(in, x, y)
	if err := in.Sum().Check(s.sum(in.Terms, x, y, len(in.X))); err != nil {
		s.Errorf("%v, %s: %v", in, where, err)
	}
}

func testAccumulate(r *fixture) {
	for terms := range exact.Kinds {
		for _, test := range []struct {
			name string
			run  func(*summer, exact.Terms)
		}{
			{"Hard", testHardSums},
			{"Alignments", testAlignedSums},
			{"Places", testPlacedSums},
			{"Long", testLongSums},
			{"TwoStreams", testSumsOnTwoStreams},
			{"Refusals", testRefusedSums},
		} {
			r.run(fmt.Sprint(terms, "/", test.name), func(r *fixture) { test.run(r.newSummer(), terms) })
		}
	}
	r.run("Loaded", testSumsAreLoaded)
}

func testHardSums(s *summer, terms exact.Terms) {
	longest := s.scale(3000, 1000, 60_000)
	x, y := s.alloc(driver.DeviceMemory, 8*longest), s.alloc(driver.DeviceMemory, 8*longest)
	for _, n := range []int{1, 3, 4 + s.random.IntN(200), longest - s.random.IntN(longest/2)} {
		for _, in := range exacttest.Hard(s.random, terms, n) {
			s.check("in device memory", in, x.Addr, y.Addr)
		}
	}
}

// testAlignedSums has operands that begin anywhere in a packet, and end where their allocations do.
func testAlignedSums(s *summer, terms exact.Terms) {
	width := terms.Width()
	for _, n := range []int{1, 2, 5, 1027} {
		for xAt := 0; xAt < 16; xAt += width {
			x := s.alloc(driver.DeviceMemory, xAt+n*width)
			for yAt := 0; yAt <= 15*(terms.Operands()-1); yAt += width {
				y := s.alloc(driver.DeviceMemory, yAt+n*width)
				s.check(fmt.Sprintf("at the offsets %d and %d", xAt, yAt), exacttest.Ordinary(s.random, terms, n), at(x, xAt), at(y, yAt))
			}
		}
	}
}

func testPlacedSums(s *summer, terms exact.Terms) {
	const n = 2000
	y := s.alloc(driver.DeviceMemory, 8*n)
	for name, x := range s.places(8 * n) {
		in := exacttest.Wide(s.random, terms, n, 100)
		s.check("in "+name+" memory", in, x.Addr, y.Addr)
		if in.Y != nil {
			in.Y = in.X
			s.check("squared in "+name+" memory", in, x.Addr, x.Addr)
		}
	}
}

// testLongSums repeats an input until every thread of a GPU has many terms, and on hardware to past 4 GiB.
func testLongSums(s *summer, terms exact.Terms) {
	const period = 257
	size, doublings := period*terms.Width(), s.scale(8, 6, 22)
	x, y := s.alloc(driver.DeviceMemory, size<<doublings), s.alloc(driver.DeviceMemory, size<<doublings)
	for _, in := range exacttest.Hard(s.random, terms, period) {
		s.upload(in, x.Addr, y.Addr)
		for done := size; done < size<<doublings; done *= 2 {
			s.must(errors.Join(s.stream.Copy(at(x, done), x.Addr, done), s.stream.Copy(at(y, done), y.Addr, done)))
		}
		if err := in.Sum().Times(1 << doublings).Check(s.sum(terms, x.Addr, y.Addr, period<<doublings)); err != nil {
			s.Errorf("%v, 2^%d times: %v", in, doublings, err)
		}
	}
}

// testSumsOnTwoStreams queues kernels back to back on each of two streams, which have a state each.
func testSumsOnTwoStreams(s *summer, terms exact.Terms) {
	const kernels = 16
	in := exacttest.Ordinary(s.random, terms, s.scale(2000, 2000, 100_000))
	x, y := s.alloc(driver.DeviceMemory, 8*len(in.X)), s.alloc(driver.DeviceMemory, 8*len(in.X))
	s.upload(in, x.Addr, y.Addr)
	summers, results := [2]*summer{s, s.newFixture(s.T, s.device).newSummer()}, s.alloc(driver.PinnedMemory, kernels*driver.SumSize)
	part := len(in.X) / kernels
	for i := range kernels {
		offset := i * part * terms.Width()
		a := summers[i%2].accumulation(terms, at(x, offset), at(y, offset), part)
		a.Sum = at(results, i*driver.SumSize)
		s.must(summers[i%2].stream.Accumulate(a))
	}
	summers[0].sync()
	summers[1].sync()
	// The host goes on adding to what a device has written.
	var total exact.Sum
	for i := range kernels {
		total.Merge((*exact.Sum)(pointer(hostBytes(results)[i*driver.SumSize:])))
	}
	xBytes, yBytes := in.Bytes()
	total.Add(fold.Active(), terms, pointer(xBytes), pointer(yBytes), len(in.X))
	if err := in.Sum().Times(2).Check(&total); err != nil {
		s.Error(err)
	}
}

func testRefusedSums(s *summer, terms exact.Terms) {
	x := s.allocWith(driver.DeviceMemory, filled(64, 0))
	for name, spoil := range map[string]func(*driver.Accumulation){
		"no terms":           func(a *driver.Accumulation) { a.Count = 0 },
		"an unknown kind":    func(a *driver.Accumulation) { a.Terms = exact.Kinds },
		"misaligned factors": func(a *driver.Accumulation) { a.X, a.Y = a.X+2, a.Y+2 },
		"a misaligned sum":   func(a *driver.Accumulation) { a.Sum += 8 },
	} {
		a := s.accumulation(terms, x.Addr, x.Addr, 1)
		spoil(&a)
		if s.stream.Accumulate(a) == nil {
			s.Errorf("%s: no error", name)
		}
	}
	s.check("after the refusals", exacttest.Ordinary(s.random, terms, 4), x.Addr, at(x, 32))
}

// testSumsAreLoaded has each kernel's first launch behind an Await, on a device that has only called LoadBuiltIn.
func testSumsAreLoaded(r *fixture) {
	s := r.newFixture(r.T, r.openDevice(r.T, 0)).newSummer()
	if r.has(driver.Precompiled) {
		s.must(s.device.LoadBuiltIn())
	}
	x, g := s.allocWith(driver.DeviceMemory, filled(64, 0)), s.newBlocker()
	defer g.block(s.stream, unblockAfter)()
	for terms := range exact.Kinds {
		n := testing.AllocsPerRun(10, func() { s.must(s.stream.Accumulate(s.accumulation(terms, x.Addr, x.Addr, 8))) })
		if n != 0 && s.hardware && !race.Enabled {
			s.Errorf("a sum of %v allocates %v times a call", terms, n)
		}
		if !g.blocked() {
			s.Fatalf("a sum of %v waited for an Await", terms)
		}
	}
}
