package bench

import (
	"cmp"
	"flag"
	"fmt"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/bench/internal/figures"
)

const (
	// The defaults of nccl-tests.
	ncclSize = 32 << 20
	ncclStep = 1 << 20

	// maxSteps bounds the sizes that a small step gives.
	maxSteps = 1 << 16
)

// An ncclSeries holds the size flags of nccl-tests. A field is 0 unless its flag was given.
type ncclSeries struct {
	first, last, step, factor int
}

func (s *ncclSeries) declare(f *flag.FlagSet) {
	declare := func(dst *int, short, long, usage string, parse func(string) (int, error)) {
		single(f, dst, short, "", "as in nccl-tests, "+usage, parse)
		single(f, dst, long, "", "the same as -"+short, parse)
	}
	declare(&s.first, "b", "minbytes", "the first `size` of the larger operand, in place of -sizes (default 32M)", parseFractionalSize)
	declare(&s.last, "e", "maxbytes", "the `size` that none exceeds (default 32M)", parseFractionalSize)
	declare(&s.step, "i", "stepbytes", "the `size` of a step (default 1M)", parseFractionalSize)
	declare(&s.factor, "f", "stepfactor", "the `factor` from one size to the next; above 1, it overrides -i", wholeNumber(1, maxFactor))
}

// parseFractionalSize is parseSize for a number that may have a fraction: 1.5G. It rounds down to bytes.
func parseFractionalSize(text string) (int, error) {
	digits, shift := cutUnit(text)
	n, err := strconv.ParseFloat(digits, 64)
	if bytes := n * float64(int(1)<<shift); err == nil && bytes >= 1 && bytes <= maxSize {
		return int(bytes), nil
	}
	return 0, sizeError(text)
}

// sizes returns the series. Unlike that of -sizes, it has the last size only if a step ends there.
func (s ncclSeries) sizes() (sizes []int, _ error) {
	first, last, step := cmp.Or(s.first, ncclSize), cmp.Or(s.last, ncclSize), cmp.Or(s.step, ncclStep)
	if last < first {
		return nil, fmt.Errorf("-e is %s, which is below -b, %s: the default of each is %s", figures.Size(last), figures.Size(first), figures.Size(ncclSize))
	}
	for size := first; size <= last; {
		if len(sizes) == maxSteps {
			return nil, fmt.Errorf("steps of %s give over %d sizes: raise -i, or give -f", figures.Size(step), maxSteps)
		}
		sizes = append(sizes, size)
		if s.factor > 1 {
			size *= s.factor
		} else {
			size += step
		}
	}
	return sizes, nil
}

// splitAttached splits a short flag from the number that follows it without a space, as getopt does for
// nccl-tests: b8 gives b and 8. It returns any other name whole.
func splitAttached(name string) (short, value string) {
	if len(name) > 1 && strings.ContainsAny(name[1:2], "0123456789.") {
		return name[:1], name[1:]
	}
	return name, ""
}
