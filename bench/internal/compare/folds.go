package compare

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gompirun/gompi/bench/internal/figures"
)

// These are the types and operators of mpi_local_bench.c, in its order. Floats have no bitwise operators.
var (
	foldTypes     = []string{"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64"}
	foldOperators = []string{"sum", "prod", "min", "max", "bitand", "bitor", "bitxor"}
	foldSizes     = []int{16 << 10, 256 << 10, 64 << 20}
)

// fillFolds plans reduce.Apply in place against MPI_Reduce_local. An operation is a type and an operator.
func (p *plan) fillFolds() error {
	for _, size := range p.Sizes {
		if size%4096 != 0 || size >= 2<<30 {
			return fmt.Errorf("%s is not a multiple of 4 KiB below 2 GiB", figures.Size(size))
		}
	}
	for _, name := range p.named(foldTypes, foldTypes) {
		for _, size := range p.Sizes {
			var turn []cell
			for _, operator := range p.named(foldOperators, foldOperators) {
				if !strings.HasPrefix(name, "float") || !strings.HasPrefix(operator, "bit") {
					turn = append(turn, cell{operation: name + " " + operator, bytes: size, printed: size})
				}
			}
			if turn != nil {
				p.turns = append(p.turns, turn)
			}
		}
	}
	if p.turns == nil {
		return fmt.Errorf("floats have only the operators %s", strings.Join(foldOperators[:4], ", "))
	}
	p.ours = func(_ string, cells []cell) []string {
		name, operators := foldsOf(cells)
		return []string{
			"local", "-inplace", "-on", p.SIMD, "-type", name, "-op", strings.Join(operators, ","),
			"-sizes", printedSizes(cells)[0], "-batch", p.Batch.String(),
		}
	}
	p.peers, p.program = []peer{openMPIInMemory}, "mpi_local_bench"
	p.theirs = func(_ string, cells []cell) []string {
		name, operators := foldsOf(cells)
		return slices.Concat([]string{p.batchSeconds(), printedSizes(cells)[0], name}, operators)
	}
	return nil
}

// foldsOf returns the type and the operators of the cells of one turn.
func foldsOf(cells []cell) (name string, operators []string) {
	for _, c := range cells {
		var operator string
		name, operator, _ = strings.Cut(c.operation, " ")
		operators = append(operators, operator)
	}
	return name, operators
}
