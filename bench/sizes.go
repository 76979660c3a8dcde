package bench

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/internal/fold"
)

const (
	// peerSizes are the sizes of peers/mpi_reduce_bench.c.
	peerSizes  = "8,1K,16K,256K,4M,64M"
	sizesUsage = "a `list` of sizes of an operand, or of a rank's block of it, in bytes, K, M or G; from:to or from:to:factor is a series"
	maxSize    = 16 << 30
)

// parseSize reads a number of bytes, with an optional binary unit: 64M or 64MiB.
func parseSize(text string) (int, error) {
	digits, shift := strings.TrimSuffix(text, "b"), 0
	for i, unit := range []string{"k", "m", "g"} {
		if rest, ok := strings.CutSuffix(strings.TrimSuffix(digits, "i"), unit); ok {
			digits, shift = rest, 10*(i+1)
			break
		}
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n < 1 || n > maxSize>>shift {
		return 0, fmt.Errorf("%q is not a size from 1 to %s, such as 8, 16K or 64M", text, formatSize(maxSize))
	}
	return n << shift, nil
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
		if factor, err = wholeNumber(2, 1<<20)(parts[2]); err != nil {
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

// wholeElements rounds a size down to a whole number of k's elements, but to no less than one.
func wholeElements(size int, k *fold.Kernel) int { return max(size/k.Type.Size, 1) * k.Type.Size }

func formatSize(bytes int) string {
	units := []string{"B", "KiB", "MiB", "GiB"}
	for len(units) > 1 && bytes > 0 && bytes%1024 == 0 {
		bytes, units = bytes/1024, units[1:]
	}
	return fmt.Sprintf("%d %s", bytes, units[0])
}
