package grid

import (
	"slices"
	"testing"
)

func TestChosenDimensionsAreNearlyEqual(t *testing.T) {
	for _, test := range []struct {
		ranks      int
		dims, want []int
	}{
		{1, []int{0, 0, 0}, []int{1, 1, 1}},
		{7, []int{0, 0}, []int{7, 1}},
		{12, []int{0, 0, 0}, []int{3, 2, 2}},
		{72, []int{0, 0}, []int{9, 8}}, // handing out prime factors greedily gives 12 and 6
		{24, []int{0, 3, 0}, []int{4, 3, 2}},
		{720720, []int{0, 0, 0, 0}, []int{33, 30, 28, 26}},
	} {
		if got, err := chooseDims(test.ranks, test.dims); err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%d ranks and %v give %v, %v, want %v", test.ranks, test.dims, got, err, test.want)
		}
	}
}
