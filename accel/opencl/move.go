package opencl

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

func (s *stream) Move(moves []driver.Move, operands []driver.Addr) error {
	if err := driver.CheckMoves(moves, len(operands)); err != nil || len(moves) == 0 {
		return err
	}
	b := moveBatch{stream: s, call: s.begin()}
	for _, m := range moves {
		srcs, dsts := operands[:m.Srcs], operands[m.Srcs:][:m.Dsts]
		operands = operands[m.Srcs+m.Dsts:]
		if s.device.countDistant(dsts)+s.device.countDistant(srcs) == 0 {
			b.add(dsts, srcs, m.Size)
			continue
		}
		b.launch()
		b.moveDistant(dsts, srcs, m.Size)
	}
	b.launch()
	return s.end(b.call)
}

// A moveBatch gathers moves in the stream's argument, and launches them whenever that is full.
type moveBatch struct {
	stream           *stream
	call             *call
	moves, addresses int
	units            uint64
}

// add takes a move whose operands kernels can reach. Its destinations may go to several launches, since each gets what its source has.
func (b *moveBatch) add(dsts, srcs []driver.Addr, size int) {
	args := &b.stream.moveArgs
	for len(dsts) > 0 {
		some := dsts[:min(len(dsts), len(args.Addresses)-len(srcs))]
		dsts = dsts[len(some):]
		if b.moves == len(args.Moves) || b.addresses+len(srcs)+len(some) > len(args.Addresses) {
			b.launch()
		}
		operands := append(append(args.Addresses[b.addresses:b.addresses], srcs...), some...)
		m := kernelplan.MoveOf(driver.Move{Size: size, Srcs: len(srcs), Dsts: len(some)}, b.addresses, operands)
		args.Moves[b.moves] = m
		b.moves, b.addresses, b.units = b.moves+1, b.addresses+len(operands), b.units+m.Units
	}
}

func (b *moveBatch) launch() {
	if b.moves == 0 {
		return
	}
	s, d := b.stream, b.stream.device
	s.uses(s.moveArgs.Addresses[:b.addresses]...)
	launch(s, b.call, d.kernel(b.call, kernelKey{form: moveForm}, d.generator.Move), &s.moveArgs, d.groupsFor(b.units/uint64(b.moves)), b.moves)
	b.moves, b.addresses, b.units = 0, 0, 0
}

// moveDistant carries out a move that has an operand which kernels cannot reach. The batch is empty.
func (b *moveBatch) moveDistant(dsts, srcs []driver.Addr, size int) {
	if len(srcs) == 2 {
		b.stream.inReach(b.call, 1, 1, dsts, srcs, size, func(dsts, srcs []driver.Addr, size int) {
			b.add(dsts, srcs, size)
			b.launch()
		})
		return
	}
	for _, dst := range dsts {
		if dst != srcs[0] {
			b.stream.copy(b.call, dst, srcs[0], size)
		}
	}
}

func (s *stream) CopyBoxes(boxes []driver.Box) error {
	if err := driver.CheckBoxes(boxes); err != nil {
		return fmt.Errorf("opencl: %w", err)
	}
	c, d := s.begin(), s.device
	for some := range slices.Chunk(boxes, len(clc.BoxArgs{})) {
		for _, b := range some {
			s.uses(b.Dst, b.Src)
		}
		groups := kernelplan.SetBoxes(s.boxArgs[:], some, d.groupsFor)
		launch(s, c, d.kernel(c, kernelKey{form: boxForm}, d.generator.Boxes), &s.boxArgs, groups, 1)
	}
	return s.end(c)
}
