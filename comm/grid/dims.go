package grid

import (
	"errors"
	"fmt"
	"slices"
)

// chooseDims returns dims with each 0 replaced, so that their product is ranks.
func chooseDims(ranks int, dims []int) ([]int, error) {
	if len(dims) == 0 {
		return nil, errors.New("there are no dimensions: pass a 0 for each that is to be chosen")
	}
	var free []int
	left := ranks
	for axis, n := range dims {
		switch {
		case n == 0:
			free = append(free, axis)
		case n < 0 || left%n != 0:
			return nil, fmt.Errorf("%d ranks do not make a grid of %v", ranks, dims)
		default:
			left /= n
		}
	}
	factors, ok := balancedFactors(left, len(free), left)
	if !ok {
		return nil, fmt.Errorf("%d ranks do not make a grid of %v", ranks, dims)
	}
	dims = slices.Clone(dims)
	for i, axis := range free {
		dims[axis] = factors[i]
	}
	return dims, nil
}

// balancedFactors returns count factors of n in descending order, none of which is above most. The first is as small as it can
// be, then the second, and so on.
func balancedFactors(n, count, most int) (factors []int, ok bool) {
	if n == 1 || count == 0 {
		return slices.Repeat([]int{1}, count), n == 1
	}
	for first := 2; first <= min(n, most); first++ {
		if n%first != 0 {
			continue
		}
		if rest, ok := balancedFactors(n/first, count-1, first); ok {
			return append([]int{first}, rest...), true
		}
	}
	return nil, false
}
