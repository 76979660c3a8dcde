package foldtest

import "github.com/gompirun/gompi/internal/fold"

// Passes returns the four passes of a reduction over the given number of ranks.
func Passes(ranks int) []fold.Pass {
	return []fold.Pass{{Ranks: ranks}, {ToPartial: true}, {FromPartial: true, Ranks: ranks}, {FromPartial: true, ToPartial: true}}
}
