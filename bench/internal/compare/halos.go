package compare

import (
	"fmt"
	"math"
	"strconv"

	"github.com/gompirun/gompi/bench/internal/figures"
)

const float64Size = 8

// haloSizes are those of cubes with sides of 64 and 256.
var haloSizes = []int{2 << 20, 128 << 20}

// fillHalos plans grid.Halo against subarray types. A size is that of a rank's cube of float64, and an operation says
// along which axis the two ranks lie and whether the axes are periodic.
func (p *plan) fillHalos() error {
	type layout struct {
		side, axis int
		periodic   bool
	}
	layouts := map[cell]layout{}
	for _, periodic := range []bool{false, true} {
		for axis := range 3 {
			operation := fmt.Sprint("axis ", axis)
			if periodic {
				operation += " periodic"
			}
			for _, size := range p.Sizes {
				side := int(math.Round(math.Cbrt(float64(size / float64Size))))
				if side*side*side*float64Size != size {
					return fmt.Errorf("%s is not the size of a cube of float64, such as 2M for a side of 64", figures.Size(size))
				}
				c := cell{operation: operation, bytes: size, printed: size, beside: "start"}
				layouts[c], p.turns = layout{side, axis, periodic}, append(p.turns, []cell{c})
			}
		}
	}
	p.ours = func(form string, cells []cell) []string {
		l := layouts[cells[0]]
		return []string{
			"halo", "-bind-to", p.BindTo, "-side", strconv.Itoa(l.side), "-axis", strconv.Itoa(l.axis), "-form", form,
			fmt.Sprint("-periodic=", l.periodic), fmt.Sprint("-produce=", p.has(produce)), "-batch", p.Batch.String(),
		}
	}
	p.peers, p.program, p.methods = peersByPath["shm"], "mpi_halo_bench", []string{"all", "outer", "inner", "sendrecv"}
	p.theirs = func(method string, cells []cell) []string {
		l, digit := layouts[cells[0]], map[bool]string{false: "0", true: "1"}
		return []string{method, strconv.Itoa(l.side), strconv.Itoa(l.axis), digit[l.periodic], digit[p.has(produce)], p.batchSeconds()}
	}
	return nil
}
