package cuda

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func (s *kernelQueue) Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	if err := checkFold(k, pass, dsts, srcs, count); err != nil || count == 0 {
		return err
	}
	v, fits := variantOf(k, pass), max(len(dsts), len(srcs)) <= maxOperands
	q := s.begin(fits && v.hasGuard())
	if fits {
		q.launch(v, dsts, srcs, count)
		return s.end(q)
	}
	p := compositions.Get().(*composition)
	p.plan(k, pass, dsts, srcs, count, scratchLimit)
	s.stream.device.temporaries.with(q, p.scratchBytes(), func(scratch driver.Addr) {
		p.scratch = scratch
		p.run(q.launch)
	})
	compositions.Put(p)
	return s.end(q)
}

func (s *kernelQueue) FoldParts(k *fold.Kernel, dsts, srcs []driver.Addr, parts []driver.Part) error {
	pass := fold.Pass{Ranks: len(srcs)}
	if err := checkOneLaunch(k, pass, dsts, srcs, len(parts)); err != nil {
		return err
	}
	if slices.ContainsFunc(parts, func(p driver.Part) bool { return p.First < 0 || p.Count <= 0 }) {
		return errors.New("cuda: a part of a fold is empty, or starts before its sources")
	}
	v := variantOf(k, pass)
	q := s.begin(v.hasGuard())
	threads := q.call.fold.setParts(v, dsts, srcs, parts)
	q.startFold(q.function(v, manySources), q.grid(v.threadsFor(threads, len(srcs)), len(parts)))
	return s.end(q)
}

func (s *kernelQueue) Scan(k *fold.Kernel, dsts, srcs []driver.Addr, count int) error {
	pass := fold.Pass{Ranks: len(srcs)}
	if err := cmp.Or(checkOneLaunch(k, pass, dsts, srcs, len(srcs)), checkCount(count)); err != nil || count == 0 {
		return err
	}
	q, v := s.begin(false), variantOf(k, pass)
	q.call.fold.set(v, dsts, srcs, count)
	g := grid{threads: q.call.fold.threads(), rows: 1, blockThreads: scanThreads, sharedBytes: len(srcs) * scanThreads * packetBytes}
	q.startFold(q.function(v, scan), g)
	return s.end(q)
}

// checkOneLaunch is checkFold for a fold that has the given number of results, and cannot be composed.
func checkOneLaunch(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, results int) error {
	if err := driver.CheckOneKernel(k, len(dsts), len(srcs), results); err != nil {
		return fmt.Errorf("cuda: %w", err)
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
