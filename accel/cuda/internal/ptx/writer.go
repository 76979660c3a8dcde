package ptx

import (
	"fmt"
	"strconv"
	"strings"
)

// An operand is anything that follows an instruction's name.
type operand interface{ text() string }

type (
	register string
	label    string
	number   int64
	vector   []register
	address  struct {
		base   register
		offset int
	}
)

func (r register) text() string { return string(r) }
func (l label) text() string    { return string(l) }
func (n number) text() string   { return strconv.FormatInt(int64(n), 10) }
func (a address) text() string  { return fmt.Sprintf("[%s+%d]", a.base, a.offset) }

func (v vector) text() string {
	names := make([]string, len(v))
	for i, r := range v {
		names[i] = string(r)
	}
	return "{" + strings.Join(names, ", ") + "}"
}

// A bank is a sort of register. Those for numbers are untyped, and hold floats too.
type bank int

const (
	flag bank = iota
	word
	wide
	banks
)

func (b bank) bits() string   { return [banks]string{"pred", "b32", "b64"}[b] }
func (b bank) prefix() string { return [banks]string{"%p", "%r", "%d"}[b] }

// A writer collects the instructions of one entry.
type writer struct {
	body      strings.Builder
	registers [banks]int
	labels    int
}

func (w *writer) declarations() string {
	var text string
	for b, n := range w.registers {
		text += fmt.Sprintf("\t.reg .%s %s<%d>;\n", bank(b).bits(), bank(b).prefix(), n)
	}
	return text
}

func (w *writer) newRegister(b bank) register {
	w.registers[b]++
	return register(b.prefix() + strconv.Itoa(w.registers[b]-1))
}

func (w *writer) do(instruction string, operands ...operand) {
	w.body.WriteString("\t" + instruction)
	separator := " "
	for _, o := range operands {
		w.body.WriteString(separator + o.text())
		separator = ", "
	}
	w.body.WriteString(";\n")
}

// make writes an instruction whose result goes to a new register.
func (w *writer) make(b bank, instruction string, operands ...operand) register {
	r := w.newRegister(b)
	w.do(instruction, append([]operand{r}, operands...)...)
	return r
}

func (w *writer) zeros(n int) []register {
	words := make([]register, n)
	for i := range words {
		words[i] = w.make(word, "mov.b32", number(0))
	}
	return words
}

// assign copies words, of which none is both in dst and in src.
func (w *writer) assign(dst, src []register) {
	for i := range dst {
		w.do("mov.b32", dst[i], src[i])
	}
}

func (w *writer) newLabel() label {
	w.labels++
	return label("L" + strconv.Itoa(w.labels))
}

func (w *writer) place(l label) { w.body.WriteString(string(l) + ":\n") }

func (w *writer) branch(condition register, to label) { w.do("@"+string(condition)+" bra", to) }

// while writes the loop: for ; i < limit; i += step { body }.
func (w *writer) while(typ string, i, limit register, step operand, body func()) {
	top, end := w.newLabel(), w.newLabel()
	w.place(top)
	w.do(`.pragma "nounroll"`)
	w.branch(w.make(flag, "setp.ge."+typ, i, limit), end)
	body()
	w.do("add."+typ, i, i, step)
	w.do("bra", top)
	w.place(end)
}
