package drivertest

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/strided"
	"github.com/gompirun/gompi/internal/sys/race"
)

func testNoAllocation(r *fixture) {
	if !r.hardware || race.Enabled {
		r.Skip("promised on real hardware, and measurable without the race detector")
	}
	const size = 256
	b, word := r.allocWith(driver.DeviceMemory, filled(4*size, 0)), r.allocWith(driver.PinnedMemory, filled(4, 0))
	e, k := r.newEvent(), r.sumOf(fold.Float32)
	dsts, srcs := []driver.Addr{b.Addr}, make([]driver.Addr, 8)
	for i := range srcs {
		srcs[i] = at(b, size)
	}
	// Every move copies the same byte to a place of its own.
	var moves []driver.Move
	var operands []driver.Addr
	for i := range driver.MaxMoves {
		moves, operands = append(moves, driver.Move{Size: 1, Srcs: 1, Dsts: 1}), append(operands, at(b, size), at(b, i))
	}
	results, parts := []driver.Addr{b.Addr, at(b, 2*size), at(b, 3*size)}, []driver.Part{{Count: 5}, {First: 5, Count: 1}, {First: 6, Count: 50}}
	boxes := []driver.Box{{Dst: b.Addr, Src: at(b, size), Shape: strided.Of(4, []int{3, 5}, []int{7, 1}, []int{5, 1})}}
	for name, call := range map[string]func() error{
		"CopyBoxes":    func() error { return r.stream.CopyBoxes(boxes) },
		"Copy":         func() error { return r.stream.Copy(b.Addr, at(b, size), size) },
		"Fold of 2":    func() error { return r.stream.Fold(k, fold.Pass{}, dsts, srcs[:2], size/4) },
		"Fold of 8":    func() error { return r.stream.Fold(k, fold.Pass{}, dsts, srcs, size/4) },
		"Move of 2":    func() error { return r.stream.Move(moves[:2], operands[:4]) },
		"Move of most": func() error { return r.stream.Move(moves, operands) },
		"FoldParts":    func() error { return r.stream.FoldParts(k, results, srcs, parts) },
		"Scan":         func() error { return r.stream.Scan(k, results, srcs[:3], size/4) },
		"Record":       func() error { return r.stream.Record(e) },
		"Signal":       func() error { return r.stream.Signal(word.Addr, 1) },
		"Await":        func() error { return r.stream.Await(word.Addr, 0) },
		"Stream.Done":  func() error { _, err := r.stream.Done(); return err },
		"Event.Done":   func() error { _, err := e.Done(); return err },
	} {
		if n := testing.AllocsPerRun(r.scale(10, 100, 100), func() { r.must(call()) }); n != 0 {
			r.Errorf("%s allocates %v times a call", name, n)
		}
		r.sync()
	}
}

// testGoroutines makes calls from goroutines that keep moving between threads, on
// streams of their own and on one that they share.
func testGoroutines(r *fixture) {
	const goroutines, callsPerRound = 64, 10
	rounds := r.scale(20, 1000, 1000) / callsPerRound
	counter := r.allocWith(driver.DeviceMemory, filled(4, 0))
	one := r.allocWith(driver.DeviceMemory, []byte{1, 0, 0, 0})
	sum := r.sumOf(fold.Uint32)
	count := func() error {
		return r.stream.Fold(sum, fold.Pass{}, []driver.Addr{counter.Addr}, []driver.Addr{counter.Addr, one.Addr}, 1)
	}
	var group sync.WaitGroup
	for id := range goroutines {
		group.Go(func() {
			if err := callAcrossThreads(r.device, id, rounds, count); err != nil {
				r.Errorf("goroutine %d: %v", id, err)
			}
		})
	}
	group.Wait()
	total := goroutines * rounds
	r.expect("the count on the shared stream", counter.Addr, []byte{byte(total), byte(total >> 8), 0, 0})
}

// callAcrossThreads makes at least ten calls a round, one of them shared.
func callAcrossThreads(d driver.Device, id, rounds int, shared func() error) (err error) {
	const size = 1000
	s, err := d.NewStream()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	e, err := d.NewEvent()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, e.Close()) }()
	out, err := d.Alloc(driver.PinnedMemory, size)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, poll(s.Done), d.Release(out)) }()
	b, err := d.AllocUnshared(2 * size)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, poll(s.Done), d.Release(b)) }()
	move := []driver.Move{{Size: size, Srcs: 1, Dsts: 1}}

	for round := range rounds {
		value := byte(id + round)
		err := errors.Join(checkLookup(d, out), s.Fill(b.Addr, uint32(value), 1, size), double(s, b.Addr, b.Addr, size))
		time.Sleep(time.Duration(id) * time.Microsecond)
		err = errors.Join(err, s.Move(move, []driver.Addr{b.Addr, at(b, size)}), s.Copy(out.Addr, at(b, size), size),
			s.Record(e), s.Wait(e), shared())
		runtime.Gosched()
		if err := errors.Join(err, poll(e.Done)); err != nil {
			return err
		}
		if i := firstDifference(hostBytes(out), filled(size, 2*value)); i >= 0 {
			return fmt.Errorf("round %d: byte %d is %d, want %d", round, i, hostBytes(out)[i], 2*value)
		}
	}
	return nil
}
