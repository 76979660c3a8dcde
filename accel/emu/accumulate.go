package emu

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func (s *stream) Accumulate(a driver.Accumulation) error {
	const call = "accumulate"
	if err := a.Check(); err != nil {
		return s.device.wrap(call, fmt.Errorf("%w: %w", err, errInvalid))
	}
	width := a.Terms.Width()
	var srcs []operand
	for _, addr := range []driver.Addr{a.X, a.Y}[:a.Terms.Operands()] {
		srcs = append(srcs, locate(addr, a.Count*width, width))
	}
	var k kernel
	dsts := []operand{locate(a.Sum, driver.SumSize, driver.SumAlignment), locate(a.State, driver.AccumulateStateSize, driver.SumAlignment)}
	k.add(dsts, srcs, func(dsts, srcs [][]byte) {
		var sum exact.Sum
		sum.Add(fold.Active(), a.Terms, pointer(srcs[0]), pointer(srcs[len(srcs)-1]), a.Count)
		*(*exact.Sum)(pointer(dsts[0])) = sum
	})
	s.device.load(kernelKey{exactSum: a.Terms.String()})
	return s.push(s.access(call, func(b [][]byte) error {
		if slices.Max(b[1]) != 0 {
			return fmt.Errorf("the state at %#x is not zeros: %w", a.State, errInvalid)
		}
		return k.run(b)
	}, k.operands...))
}
