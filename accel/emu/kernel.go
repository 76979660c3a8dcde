package emu

import (
	"fmt"
	"sync/atomic"
)

// A kernel is steps that a GPU would run at the same time.
type kernel struct {
	operands []operand
	steps    []step
	notice   *atomic.Bool // may be nil; set once the kernel has succeeded
}

// A step has the kernel's operands from first on: its destinations, and then up to end its sources.
type step struct {
	first, dsts, end int
	run              func(dsts, srcs [][]byte)
}

func (k *kernel) add(dsts, srcs []operand, run func(dsts, srcs [][]byte)) {
	first := len(k.operands)
	for _, o := range dsts {
		k.operands = append(k.operands, o.written())
	}
	k.operands = append(k.operands, srcs...)
	k.steps = append(k.steps, step{first, len(dsts), len(k.operands), run})
}

// launch queues k. Its notice follows the last check of the operands, since the host may free them as soon as
// it sees that.
func (q *kernelQueue) launch(call string, k kernel) error {
	return q.push(task{call: call, run: func() error {
		err := q.stream.device.touch(k.operands, k.run)
		if err == nil && k.notice != nil {
			k.notice.Store(true)
		}
		return err
	}})
}

// run carries out the steps on the bytes of the operands.
func (k kernel) run(b [][]byte) error {
	if err := k.checkOverlap(b); err != nil {
		return err
	}
	for _, t := range k.steps {
		t.run(b[t.first:][:t.dsts], b[t.first+t.dsts:t.end])
	}
	return nil
}

// checkOverlap returns an error if a destination overlaps any operand but one of its own step that is the same range.
func (k kernel) checkOverlap(b [][]byte) error {
	for _, t := range k.steps {
		for dst := t.first; dst < t.first+t.dsts; dst++ {
			for i := range b {
				same := i >= t.first && i < t.end && start(b[i]) == start(b[dst]) && len(b[i]) == len(b[dst])
				if !same && overlap(b[i], b[dst]) {
					return fmt.Errorf("the destination at %#x and part of the operand at %#x: %w", k.operands[dst].addr, k.operands[i].addr, errOverlap)
				}
			}
		}
	}
	return nil
}
