package cuda

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func (s *stream) Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	if err := checkFold(k, pass, dsts, srcs, count); err != nil || count == 0 {
		return err
	}
	c := begin(s.device.context)
	q := streamCall{s, c}
	if max(len(dsts), len(srcs)) <= maxOperands {
		q.launch(variantOf(k, pass), dsts, srcs, count)
		return c.end()
	}
	p := compositions.Get().(*composition)
	p.plan(k, pass, dsts, srcs, count, scratchLimit)
	if p.scratchBytes() > 0 {
		p.scratch = s.alloc(c, p.scratchBytes())
	}
	if c.err == nil {
		p.run(q.launch)
		if p.scratchBytes() > 0 {
			c.cleanup(cuMemFreeAsync, uintptr(p.scratch), s.handle)
		}
	}
	compositions.Put(p)
	return c.end()
}

// checkFold refuses what would fault on the device: that ends the context for the whole process.
func checkFold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	switch {
	case k.Code == fold.User:
		return fmt.Errorf("cuda: operator %s on %s is not built in: %w", k.Name, k.Type.Name, driver.ErrUnsupported)
	case len(dsts) == 0 || len(srcs) == 0:
		return errors.New("cuda: a fold needs a source and a destination")
	case k.Code == fold.Avg && !pass.ToPartial && pass.Ranks < 1:
		return fmt.Errorf("cuda: an average over %d ranks", pass.Ranks)
	}
	v := variantOf(k, pass)
	if !aligned(srcs, 0, v.alignment(v.srcSize)) || !aligned(dsts, 0, v.alignment(v.dstSize)) {
		return fmt.Errorf("cuda: an operand of %s is not aligned as %s requires", k.Name, k.Type.Name)
	}
	return checkCount(count)
}
