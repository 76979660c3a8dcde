package ptx

import (
	"fmt"

	"github.com/gompirun/gompi/internal/fold/ir"
)

// A piece is the adjacent elements that a thread folds at once. In registers they are
// their bytes, four to a word, padding included.
type piece struct {
	offset register // in bytes, within each operand
	bytes  int
	unit   int // the bytes that one instruction moves
}

func (k *kernel) newPiece(element register, lanes, unit int) piece {
	return piece{k.make(wide, "mul.lo.u64", element, number(k.program.Size)), lanes * k.program.Size, unit}
}

func (p piece) words() int { return (p.bytes + 3) / 4 }

// locate returns the address of p in operand i of an array in the argument.
func (k *kernel) locate(p piece, array uintptr, i register) register {
	entry := k.make(wide, "mad.wide.u32", i, number(8), k.make(wide, "mov.u64", register("args")))
	start := k.make(wide, "cvta.to.global.u64", k.make(wide, "ld.param.u64", address{entry, int(array)}))
	return k.make(wide, "add.u64", start, p.offset)
}

// access returns the suffix of a load or store of one unit, and the words that it moves.
func (p piece) access(words []register, at int) (string, operand) {
	if p.unit <= 4 {
		return fmt.Sprintf("global.u%d", 8*p.unit), words[at/4]
	}
	return fmt.Sprintf("global.v%d.u32", p.unit/4), vector(words[at/4:][:p.unit/4])
}

func (k *kernel) load(p piece, from register) []register {
	words := k.zeros(p.words())
	for at := 0; at < p.bytes; at += p.unit {
		suffix, whole := p.access(words, at)
		if p.unit >= 4 {
			k.do("ld."+suffix, whole, address{from, at})
		} else {
			k.insert(words, at, p.unit, k.make(word, "ld."+suffix, address{from, at}))
		}
	}
	return words
}

func (k *kernel) store(p piece, to register, words []register) {
	for at := 0; at < p.bytes; at += p.unit {
		suffix, value := p.access(words, at)
		if p.unit < 4 {
			value = k.extract(words, at, ir.Type{Class: ir.Unsigned, Size: p.unit})
		}
		k.do("st."+suffix, address{to, at}, value)
	}
}

// extract returns the number at a byte offset of words.
func (w *writer) extract(words []register, at int, t ir.Type) register {
	switch t.Size {
	case 8:
		return w.make(wide, "mov.b64", vector(words[at/4:][:2]))
	case 4:
		return words[at/4]
	}
	return w.make(word, "bfe."+suffixOf(t), words[at/4], number(at%4*8), number(t.Size*8))
}

// insert overwrites size bytes at a byte offset of words.
func (w *writer) insert(words []register, at, size int, value register) {
	switch size {
	case 8:
		w.do("mov.b64", vector(words[at/4:][:2]), value)
	case 4:
		w.do("mov.b32", words[at/4], value)
	default:
		w.do("bfi.b32", words[at/4], value, words[at/4], number(at%4*8), number(size*8))
	}
}

// combine runs the program on each lane, and returns the result in new words.
func (k *kernel) combine(p piece, x, y []register) []register {
	program, result := k.program, k.zeros(p.words())
	values := make([]register, len(program.Steps))
	for at := 0; at < p.bytes; at += program.Size {
		for i, s := range program.Steps {
			switch s.Op {
			case ir.Left:
				values[i] = k.extract(x, at+int(s.Imm), s.Type)
			case ir.Right:
				values[i] = k.extract(y, at+int(s.Imm), s.Type)
			case ir.Const:
				values[i] = k.constant(s.Type, s.Imm)
			default:
				values[i] = k.step(s, program.Steps[s.Args[0]].Type, values[s.Args[0]], values[s.Args[1]], values[s.Args[2]])
			}
		}
		for _, out := range program.Outputs {
			k.insert(result, at+out.Offset, program.Steps[out.Step].Type.Size, values[out.Step])
		}
	}
	return result
}
