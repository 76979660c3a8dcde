package cuda

import (
	"fmt"

	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// exactFamily names the image of the kernels that compute exact sums.
const exactFamily = "exact"

// Each block of such a kernel has a sum of its own to clear and to add up, so there are few of them. A multiprocessor
// runs one to four at a time, and any of those numbers divides its share.
const (
	accumulateThreads = 512 // at most MaxThreads of kernels/src/exact.cu
	accumulateBlocks  = 12  // for each multiprocessor
)

// accumulateArgs is AccumulateArgs of kernels/src/exact.cu.
type accumulateArgs struct {
	kernelplan.Extent
	x, y, sum, state driver.Addr
}

func (a *accumulateArgs) set(from *driver.Accumulation) {
	a.Extent = kernelplan.CutTerms(from)
	a.x, a.y, a.sum, a.state = from.X, from.Y, from.Sum, from.State
}

func accumulatorName(t exact.Terms) string { return "accumulate_" + t.String() }

// accumulator returns the CUfunction that sums a kind of terms, or fails the call.
func (l *loader) accumulator(c *call, t exact.Terms) uintptr {
	if f := l.accumulators[t].Load(); f != 0 || c.err != nil {
		return f
	}
	return l.loadInto(c, &l.accumulators[t], exactFamily, accumulatorName(t))
}

func (s *stream) Accumulate(a driver.Accumulation) error {
	if err := a.Check(); err != nil {
		return fmt.Errorf("cuda: %w", err)
	}
	c, d := s.call(), s.device
	c.exact.set(&a)
	g := grid{threads: c.exact.Threads(), rows: 1, blockThreads: accumulateThreads, limit: uint64(accumulateBlocks * d.multiprocessors)}
	streamCall{stream: s, call: c}.start(d.kernels.accumulator(c, a.Terms), g, ref(&c.exact))
	return c.end()
}
