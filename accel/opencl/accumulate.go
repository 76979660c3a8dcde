package opencl

import (
	"fmt"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// accumulateGroups is how many work-groups of an exact sum a compute unit gets. Each has a sum of its own to clear and to add up.
const accumulateGroups = 8

// Accumulate takes two kernels, since the work-groups of one cannot know which of them is the last.
func (s *stream) Accumulate(a driver.Accumulation) error {
	if err := a.Check(); err != nil {
		return fmt.Errorf("opencl: %w", err)
	}
	c, d := s.begin(), s.device
	add := d.kernel(c, kernelKey{form: accumulateForm, terms: a.Terms}, func() string { return d.generator.Accumulate(a.Terms) })
	finish := d.kernel(c, kernelKey{form: limbsForm}, d.generator.Limbs)
	s.partSrcs = append(s.partSrcs[:0], a.Sum, a.X, a.Y)
	sum, factors := s.partSrcs[:1], s.partSrcs[1:][:a.Terms.Operands()]
	s.inReach(c, 0, a.Terms.Width(), nil, factors, a.Count, func(_, factors []driver.Addr, count int) {
		s.accumulateArgs = clc.AccumulateArgs{X: factors[0], Y: factors[len(factors)-1], State: a.State, Count: uint64(count)}
		s.uses(factors...)
		s.uses(a.State)
		launch(s, c, add, &s.accumulateArgs, min(d.groupsFor(uint64(count)), uint64(accumulateGroups*d.computeUnits)), 1)
	})
	s.inReach(c, driver.SumSize, 0, sum, nil, 1, func(sum, _ []driver.Addr, _ int) {
		s.accumulateArgs = clc.AccumulateArgs{Sum: sum[0], State: a.State, Count: uint64(a.Count)}
		s.uses(sum[0], a.State)
		launch(s, c, finish, &s.accumulateArgs, 1, 1)
	})
	return s.end(c)
}
