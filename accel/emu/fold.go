package emu

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"unsafe"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func (q *kernelQueue) Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	s := q.stream
	if err := checkFold(k, pass, len(dsts), len(srcs)); err != nil {
		return s.device.wrap("fold", err)
	}
	if err := s.checkCount("fold", count, k.PartialSize); err != nil || count == 0 {
		return err
	}
	var launch kernel
	launch.addFold(k, pass, dsts, srcs, driver.Part{Count: count})
	return q.launchFold(k, "fold", launch)
}

func (q *kernelQueue) FoldList(k *fold.Kernel, pass fold.Pass, list *driver.List) error {
	const call = "fold list"
	err := checkFold(k, pass, list.Dsts, list.Srcs)
	if err == nil {
		err = invalidIfBuiltIn(k, list.Check(k))
	}
	if err != nil {
		return q.stream.device.wrap(call, err)
	}
	var launch kernel
	for i, count := range list.Counts {
		if err := q.stream.checkCount(call, count, k.PartialSize); err != nil {
			return err
		}
		dsts, srcs := list.Vector(i)
		launch.addFold(k, pass, dsts, srcs, driver.Part{Count: count})
	}
	return q.launchFold(k, call, launch)
}

// addFold adds the fold of a part of the sources.
func (launch *kernel) addFold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, p driver.Part) {
	dstSize, srcSize := k.Widths(pass)
	launch.add(elements(k, dstSize, dsts, driver.Part{Count: p.Count}), elements(k, srcSize, srcs, p), folding(k, pass, p.Count))
}

func (q *kernelQueue) FoldParts(k *fold.Kernel, dsts, srcs []driver.Addr, parts []driver.Part) error {
	s := q.stream
	const call = "fold parts"
	if err := checkOneKernel(k, len(dsts), len(srcs), len(parts)); err != nil {
		return s.device.wrap(call, err)
	}
	var launch kernel
	for i, p := range parts {
		if p.First < 0 || p.Count <= 0 || p.Count > math.MaxInt/k.Type.Size-p.First {
			return s.device.wrap(call, fmt.Errorf("a part of %d elements from %d on: %w", p.Count, p.First, errInvalid))
		}
		launch.addFold(k, fold.Pass{Ranks: len(srcs)}, dsts[i:i+1], srcs, p)
	}
	return q.launchFold(k, call, launch)
}

func (q *kernelQueue) Scan(k *fold.Kernel, dsts, srcs []driver.Addr, count int) error {
	s := q.stream
	if err := checkOneKernel(k, len(dsts), len(srcs), len(srcs)); err != nil {
		return s.device.wrap("scan", err)
	}
	if err := s.checkCount("scan", count, k.Type.Size); err != nil || count == 0 {
		return err
	}
	var launch kernel
	all := driver.Part{Count: count}
	launch.add(elements(k, k.Type.Size, dsts, all), elements(k, k.Type.Size, srcs, all), func(dsts, srcs [][]byte) {
		kept := make([][]byte, len(srcs))
		for i, src := range srcs {
			kept[i] = bytes.Clone(src)
		}
		for i := range dsts {
			folding(k, fold.Pass{Ranks: i + 1}, count)(dsts[i:i+1], kept[:i+1])
		}
	})
	return q.launchFold(k, "scan", launch)
}

func (q *kernelQueue) launchFold(k *fold.Kernel, call string, launch kernel) error {
	return cmp.Or(q.stream.device.Load(k), q.launch(call, launch))
}

func folding(k *fold.Kernel, pass fold.Pass, count int) func(dsts, srcs [][]byte) {
	return func(dsts, srcs [][]byte) { k.Fold(pass, pointers(dsts), pointers(srcs), count) }
}

func pointers(operands [][]byte) []unsafe.Pointer {
	all := make([]unsafe.Pointer, len(operands))
	for i, b := range operands {
		all[i] = pointer(b)
	}
	return all
}

func checkFold(k *fold.Kernel, pass fold.Pass, dsts, srcs int) error {
	switch {
	case k == nil:
		return fmt.Errorf("no kernel: %w", errInvalid)
	case k.Code == fold.User:
		return fmt.Errorf("the operator %s is not built in: %w", k.Name, driver.ErrUnsupported)
	case dsts == 0 || srcs == 0:
		return fmt.Errorf("%d destinations and %d sources: %w", dsts, srcs, errInvalid)
	case k.Code == fold.Avg && !pass.ToPartial && pass.Ranks < 1:
		return fmt.Errorf("an average over %d ranks: %w", pass.Ranks, errInvalid)
	}
	return nil
}

// checkOneKernel is checkFold for a fold that has the given number of results, and is a single kernel on a GPU.
func checkOneKernel(k *fold.Kernel, dsts, srcs, results int) error {
	if err := checkFold(k, fold.Pass{Ranks: srcs}, dsts, srcs); err != nil {
		return err
	}
	return invalidIfBuiltIn(k, driver.CheckOneKernel(k, dsts, srcs, results))
}

// invalidIfBuiltIn marks an error about the operands of one kernel. That about a defined operator says that it is
// unsupported.
func invalidIfBuiltIn(k *fold.Kernel, err error) error {
	if err != nil && k.Program == nil {
		return fmt.Errorf("%w: %w", err, errInvalid)
	}
	return err
}

// elements locates some items of k, which have the given size, in each of the operands.
func elements(k *fold.Kernel, size int, addrs []driver.Addr, p driver.Part) []operand {
	align := min(size, 8)
	switch {
	case k.Program != nil:
		align = k.Program.Align
	case k.Type.Kind == fold.Complex64:
		align = 4
	}
	operands := make([]operand, len(addrs))
	for i, addr := range addrs {
		operands[i] = locate(addr+driver.Addr(p.First*size), p.Count*size, align)
	}
	return operands
}
