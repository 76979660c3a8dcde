// Package algorithm holds the algorithms that run as schedules, and chooses among them.
//
// In each of them every rank hears, through others, from every rank. So no rank finishes
// a call that another has made differently. Everything here is pure.
package algorithm

import (
	"math/bits"

	"github.com/gompirun/gompi/internal/schedule"
	"github.com/gompirun/gompi/internal/settings"
)

// Algorithm is one way to reduce.
type Algorithm struct {
	Name   string
	Record func(*schedule.Builder)
	// cost returns the time of a vector of n bytes among p ranks.
	cost func(net Network, p, n int64) int64
}

// Network holds what algorithms pay, in picoseconds. They are integers so that every rank
// computes the same costs, on any processor.
type Network struct {
	Round   int64 // for the first message of a round
	Message int64 // for each further message that a rank sends in the round
	Byte    int64 // for each byte that it sends, while it receives another
	Fold    int64 // for each byte of a source that it folds
}

// loopback is about what TCP costs within a host.
var loopback = Network{Round: 8e6, Message: 6e6, Byte: 300, Fold: 20}

// The algorithms.
var (
	Doubling = &Algorithm{settings.Doubling, doubling, func(net Network, p, n int64) int64 {
		rounds := bits.Len64(uint64(p-1)) + bits.Len64(uint64(p/(p&-p))) - 1
		return int64(rounds) * (net.Round + n*(net.Byte+2*net.Fold))
	}}
	Direct = &Algorithm{settings.Direct, direct, func(net Network, p, n int64) int64 {
		return 2*(net.Round+(p-2)*net.Message+(n-n/p)*net.Byte) + n*net.Fold
	}}
)

// Choose returns the algorithm that a setting names, or else the cheapest for a vector of
// this size.
func Choose(setting string, ranks, bytes int) *Algorithm {
	const largest = 1 << 40 // keeps costs from overflowing
	p, n := int64(ranks), min(int64(bytes), largest)
	switch {
	case setting == settings.Doubling || n == 0:
		return Doubling
	case setting == settings.Direct || Direct.cost(loopback, p, n) < Doubling.cost(loopback, p, n):
		return Direct
	}
	return Doubling
}
