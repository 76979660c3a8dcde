package sim

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// translate writes the code, and returns the register of each step.
//
// The result may be an operand, so it is written only when all else has been read: by the
// stores at the end, or by a last step that goes element by element.
func (s *Simulator) translate(p *ir.Program) []register {
	lastUse := lastUses(p)
	places := make([]register, len(p.Steps))
	inSlot := make([]bool, len(p.Steps))
	var free []register
	for i, step := range p.Steps {
		whole := step.Type.Size == p.Size
		switch {
		case step.Op == ir.Const:
			places[i] = s.newRegister()
			continue
		case step.Op <= ir.Right && whole:
			places[i] = side(step)
			continue
		case whole && lastUse[i] == len(p.Steps):
			places[i] = result // the only output, and so the last step
		case len(free) > 0:
			places[i], free, inSlot[i] = free[len(free)-1], free[:len(free)-1], true
		default:
			places[i], inSlot[i] = s.newRegister(), true
			s.slots = append(s.slots, places[i])
		}

		in := instruction{dst: places[i]}
		if step.Op <= ir.Right {
			in.run, in.args[0] = moversOf(step.Type).gather(int(step.Imm), p.Size), side(step)
		} else {
			in.run = loopFor(step, p.Steps[step.Args[0]].Type)
		}
		for j, arg := range step.Operands() {
			in.args[j] = places[arg]
			if lastUse[arg] == i && inSlot[arg] {
				free, inSlot[arg] = append(free, places[arg]), false
			}
		}
		s.code = append(s.code, in)
	}
	s.store(p, places)
	return places
}

func (s *Simulator) store(p *ir.Program, places []register) {
	padding := p.Size
	for _, out := range p.Outputs {
		padding -= p.Steps[out.Step].Type.Size
	}
	if padding > 0 {
		s.code = append(s.code, instruction{run: func(dst, _, _, _ unsafe.Pointer, n int) { clear(view[byte](dst, n*p.Size)) }})
	}
	for _, out := range p.Outputs {
		if from := places[out.Step]; from != result {
			s.code = append(s.code, instruction{run: moversOf(p.Steps[out.Step].Type).scatter(out.Offset, p.Size), args: [3]register{from}})
		}
	}
}

// lastUses returns the last step that uses each, or len(p.Steps) for an output.
func lastUses(p *ir.Program) []int {
	last := make([]int, len(p.Steps))
	for i, step := range p.Steps {
		for _, arg := range step.Operands() {
			last[arg] = i
		}
	}
	for _, out := range p.Outputs {
		last[out.Step] = len(p.Steps)
	}
	return last
}

func side(load ir.Step) register {
	if load.Op == ir.Left {
		return left
	}
	return right
}

func (s *Simulator) newRegister() register {
	s.registers++
	return register(s.registers - 1)
}
