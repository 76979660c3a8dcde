package opencl

import (
	"cmp"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

func (s *stream) Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	v, err := kernelplan.Fold(k, pass, dsts, srcs, count)
	if err := cmp.Or(err, s.device.info.Computes(k)); err != nil || count == 0 {
		return err
	}
	c := s.begin()
	s.inReach(c, v.DstSize*v.Scale, v.SrcSize*v.Scale, dsts, srcs, count, func(dsts, srcs []driver.Addr, count int) {
		s.composition.Plan(k, pass, dsts, srcs, count)
		s.composition.Run(s.reserve(c, &s.temporaries, s.composition.ScratchBytes()), func(v kernelplan.Variant, dsts, srcs []driver.Addr, count int) {
			s.foldOne(c, v, s.device.formFor(len(srcs)), dsts, srcs, count)
		})
	})
	return s.end(c)
}

func (s *stream) Scan(k *fold.Kernel, dsts, srcs []driver.Addr, count int) error {
	v, err := kernelplan.Scan(k, dsts, srcs, count)
	if err := cmp.Or(err, s.device.info.Computes(k)); err != nil || count == 0 {
		return err
	}
	c := s.begin()
	s.foldInReach(c, v, scanForm, dsts, srcs, count)
	return s.end(c)
}

func (s *stream) FoldParts(k *fold.Kernel, dsts, srcs []driver.Addr, parts []driver.Part) error {
	v, err := kernelplan.FoldParts(k, dsts, srcs, parts)
	if err := cmp.Or(err, s.device.info.Computes(k)); err != nil {
		return err
	}
	b := batch{stream: s, call: s.begin(), variant: v, form: s.device.formFor(len(srcs))}
	for i, p := range parts {
		s.partSrcs = kernelplan.Advance(s.partSrcs, srcs, p.First*k.Type.Size)
		b.addAnywhere(dsts[i:i+1], s.partSrcs, p.Count)
	}
	b.launch()
	return s.end(b.call)
}

func (s *stream) FoldList(k *fold.Kernel, pass fold.Pass, list *driver.List) error {
	v, err := kernelplan.FoldList(k, pass, list)
	if err != nil {
		return err
	}
	if err := cmp.Or(v.CheckVectors(list), s.device.info.Computes(k)); err != nil {
		return err
	}
	b := batch{stream: s, call: s.begin(), variant: v, form: s.device.formFor(list.Srcs)}
	for i, count := range list.Counts {
		dsts, srcs := list.Vector(i)
		b.addAnywhere(dsts, srcs, count)
	}
	b.launch()
	return s.end(b.call)
}

// foldOne launches a kernel on operands that it can reach.
func (s *stream) foldOne(c *call, v kernelplan.Variant, f form, dsts, srcs []driver.Addr, count int) {
	b := batch{stream: s, call: c, variant: v, form: f}
	b.add(dsts, srcs, count)
	b.launch()
}

// foldInReach is foldOne for any operands.
func (s *stream) foldInReach(c *call, v kernelplan.Variant, f form, dsts, srcs []driver.Addr, count int) {
	s.inReach(c, v.DstSize*v.Scale, v.SrcSize*v.Scale, dsts, srcs, count, func(dsts, srcs []driver.Addr, count int) {
		s.foldOne(c, v, f, dsts, srcs, count)
	})
}

// A batch gathers folds with equally many operands in the stream's argument, and launches them whenever that is full.
type batch struct {
	stream  *stream
	call    *call
	variant kernelplan.Variant
	form    form

	words, rows int
	threads     uint64
}

// add takes at most driver.MaxOperands sources and as many destinations, which kernels can reach.
func (b *batch) add(dsts, srcs []driver.Addr, count int) {
	args := &b.stream.foldArgs
	if b.words+kernelplan.ExtentWords+len(dsts)+len(srcs) > len(args.Rows) {
		b.launch()
	}
	args.Sources, args.Destinations = uint32(len(srcs)), uint32(len(dsts))
	words, extent := b.variant.AppendRow(args.Rows[:b.words], dsts, srcs, count)
	b.words, b.rows, b.threads = len(words), b.rows+1, b.threads+extent.Threads()
	b.stream.uses(dsts...)
	b.stream.uses(srcs...)
}

// addAnywhere is add for any operands.
func (b *batch) addAnywhere(dsts, srcs []driver.Addr, count int) {
	if d := b.stream.device; d.countDistant(dsts)+d.countDistant(srcs) == 0 {
		b.add(dsts, srcs, count)
		return
	}
	b.launch()
	b.stream.foldInReach(b.call, b.variant, b.form, dsts, srcs, count)
}

// launch gives each row the work-groups of an average one.
func (b *batch) launch() {
	if b.rows == 0 {
		return
	}
	s, d := b.stream, b.stream.device
	s.foldArgs.Ranks, s.foldArgs.Factor = uint64(b.variant.Ranks), b.variant.Factor()
	launch(s, b.call, d.foldKernel(b.call, b.variant, b.form), &s.foldArgs, d.groupsFor(b.threads/uint64(b.rows)), b.rows)
	b.words, b.rows, b.threads = 0, 0, 0
}
