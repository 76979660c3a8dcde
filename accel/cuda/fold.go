package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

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
	s.device.temporaries.with(q, p.scratchBytes(), func(scratch driver.Addr) {
		p.scratch = scratch
		p.run(q.launch)
	})
	compositions.Put(p)
	return c.end()
}

func (s *stream) FoldParts(k *fold.Kernel, dsts, srcs []driver.Addr, parts []driver.Part) error {
	pass := fold.Pass{Ranks: len(srcs)}
	if err := checkOneLaunch(k, pass, dsts, srcs, len(parts)); err != nil {
		return err
	}
	if slices.ContainsFunc(parts, func(p driver.Part) bool { return p.First < 0 || p.Count <= 0 }) {
		return errors.New("cuda: a part of a fold is empty, or starts before its sources")
	}
	c, v := begin(s.device.context), variantOf(k, pass)
	g := grid{threads: c.fold.setParts(v, dsts, srcs, parts), rows: len(parts), blockThreads: blockThreads}
	streamCall{s, c}.start(s.device.kernels.function(c, v.entry(manySources)), g, ref(&c.fold))
	return c.end()
}

func (s *stream) Scan(k *fold.Kernel, dsts, srcs []driver.Addr, count int) error {
	pass := fold.Pass{Ranks: len(srcs)}
	if err := cmp.Or(checkOneLaunch(k, pass, dsts, srcs, len(srcs)), checkCount(count)); err != nil || count == 0 {
		return err
	}
	c, v := begin(s.device.context), variantOf(k, pass)
	c.fold.set(v, dsts, srcs, count)
	g := grid{threads: c.fold.threads(), rows: 1, blockThreads: scanThreads, sharedBytes: len(srcs) * scanThreads * packetBytes}
	streamCall{s, c}.start(s.device.kernels.function(c, v.entry(scan)), g, ref(&c.fold))
	return c.end()
}

// checkOneLaunch is checkFold for a fold that has the given number of results, and cannot be composed.
func checkOneLaunch(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, results int) error {
	switch {
	case k.Program != nil:
		return fmt.Errorf("cuda: operator %s is not built in: %w", k.Name, driver.ErrUnsupported)
	case len(dsts) != results || max(len(dsts), len(srcs)) > maxOperands:
		return fmt.Errorf("cuda: a fold of %d sources to %d results in %d destinations", len(srcs), results, len(dsts))
	}
	return checkFold(k, pass, dsts, srcs, 0)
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
