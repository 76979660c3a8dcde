package cuda

import (
	"sync"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

var compositions = sync.Pool{New: func() any { return new(kernelplan.Composition) }}

func (s *kernelQueue) Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	v, err := kernelplan.Fold(k, pass, dsts, srcs, count)
	if err != nil || count == 0 {
		return err
	}
	fits := max(len(dsts), len(srcs)) <= maxOperands
	q := s.begin(fits && hasGuard(v))
	if fits {
		q.launch(v, dsts, srcs, count)
		return s.end(q)
	}
	p := compositions.Get().(*kernelplan.Composition)
	p.Plan(k, pass, dsts, srcs, count)
	s.stream.device.temporaries.with(q, p.ScratchBytes(), func(scratch driver.Addr) { p.Run(scratch, q.launch) })
	compositions.Put(p)
	return s.end(q)
}

func (s *kernelQueue) FoldParts(k *fold.Kernel, dsts, srcs []driver.Addr, parts []driver.Part) error {
	v, err := kernelplan.FoldParts(k, dsts, srcs, parts)
	if err != nil {
		return err
	}
	q := s.begin(hasGuard(v))
	threads := q.call.fold.setParts(v, dsts, srcs, parts)
	q.startFold(q.function(v, manySources), q.grid(threadsFor(v, threads, len(srcs)), len(parts)))
	return s.end(q)
}

func (s *kernelQueue) Scan(k *fold.Kernel, dsts, srcs []driver.Addr, count int) error {
	v, err := kernelplan.Scan(k, dsts, srcs, count)
	if err != nil || count == 0 {
		return err
	}
	q := s.begin(false)
	q.call.fold.set(v, dsts, srcs, count)
	g := grid{threads: q.call.fold.Threads(), rows: 1, blockThreads: scanThreads, sharedBytes: len(srcs) * scanThreads * kernelplan.VectorBytes}
	q.startFold(q.function(v, scan), g)
	return s.end(q)
}
