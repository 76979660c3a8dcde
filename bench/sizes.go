package bench

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/bench/internal/figures"
	"github.com/gompirun/gompi/internal/coll"
)

const (
	defaultSizes = "8,1K,16K,256K,4M,64M"
	sizesUsage   = "a `list` of sizes of an operand, or of a rank's block of it, in bytes, K, M or G; from:to or from:to:factor is a series"
	maxSize      = 16 << 30
	maxFactor    = 1 << 20
)

// sizeFlags are the two ways to give a command its sizes: -sizes, and the flags of nccl-tests.
type sizeFlags struct {
	flags *flag.FlagSet
	nccl  ncclSeries
	list  []int
}

func (s *sizeFlags) declare(f *flag.FlagSet, standard string) {
	s.flags = f
	list(f, &s.list, "sizes", standard, sizesUsage, parseSizes)
	s.nccl.declare(f)
}

func (s *sizeFlags) fromNCCL() bool { return s.nccl != ncclSeries{} }

// prepare checks the parsed flags. It must precede the other methods.
func (s *sizeFlags) prepare() (err error) {
	if !s.fromNCCL() {
		return nil
	}
	listed := false
	s.flags.Visit(func(f *flag.Flag) { listed = listed || f.Name == "sizes" })
	if listed {
		return errors.New("-sizes goes with none of -b, -e, -f and -i")
	}
	s.list, err = s.nccl.sizes()
	return err
}

// ofBlock returns the sizes of a block in whole elements, for operands of this many blocks. A size from
// the flags of nccl-tests is that of all the blocks, as it is there.
func (s *sizeFlags) ofBlock(blocks, element int) []int {
	if !s.fromNCCL() {
		return wholeElements(s.list, element)
	}
	sizes := make([]int, len(s.list))
	for i, size := range s.list {
		sizes[i] = size / blocks
	}
	return wholeElements(sizes, element)
}

// blocksOf returns the number of blocks in the larger operand of a collective.
func blocksOf(s coll.Shape, ranks int) int {
	if s.SrcCut || s.DstCut {
		return ranks
	}
	return 1
}

// parseSize reads a number of bytes, with an optional binary unit: 64M or 64MiB.
func parseSize(text string) (int, error) {
	digits, shift := cutUnit(text)
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || n > maxSize>>shift {
		return 0, sizeError(text)
	}
	return n << shift, nil
}

// cutUnit splits a size into its number and the base-2 logarithm of its unit.
func cutUnit(text string) (digits string, shift int) {
	digits = strings.TrimSuffix(text, "b")
	for i, unit := range []string{"k", "m", "g"} {
		if rest, ok := strings.CutSuffix(strings.TrimSuffix(digits, "i"), unit); ok {
			return rest, 10 * (i + 1)
		}
	}
	return digits, 0
}

func sizeError(text string) error {
	return fmt.Errorf("%q is not a size from 1 to %s, such as 8, 16K or 64M", text, figures.Size(maxSize))
}

// parseSizes reads one size, or a series as from:to[:factor].
func parseSizes(text string) ([]int, error) {
	parts := strings.SplitN(text, ":", 3)
	from, err := parseSize(parts[0])
	if err != nil || len(parts) == 1 {
		return []int{from}, err
	}
	to, err := parseSize(parts[1])
	if err != nil {
		return nil, err
	}
	if to < from {
		return nil, fmt.Errorf("the series %s ends before it starts", text)
	}
	factor := 2
	if len(parts) == 3 {
		if factor, err = wholeNumber(2, maxFactor)(parts[2]); err != nil {
			return nil, fmt.Errorf("the factor of %s: %w", text, err)
		}
	}
	return series(from, to, factor), nil
}

// series returns from, from*factor, from*factor², and so on. The last size is to.
func series(from, to, factor int) []int {
	var sizes []int
	for size := from; size < to; size *= factor {
		sizes = append(sizes, size)
	}
	return append(sizes, to)
}

// wholeElements rounds each size down to a whole number of elements, but to no less than one. Of the
// sizes that are then equal, it keeps the first.
func wholeElements(sizes []int, element int) (whole []int) {
	seen := map[int]bool{}
	for _, size := range sizes {
		size = max(size/element, 1) * element
		if !seen[size] {
			whole = append(whole, size)
		}
		seen[size] = true
	}
	return whole
}
