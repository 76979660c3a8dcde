package intranode

import (
	"math"

	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
)

const (
	cacheLine = 64
	// checkEvery is how many bytes a rank works through between checks of its context.
	checkEvery = 4 << 20
	// maxTiny is the longest source that takes less time to store behind the flag than to pass as a chunk.
	maxTiny = 2 << 10
	// slicedFrom is the size of all ranks' vectors together from which each rank folds one slice.
	slicedFrom = 64 << 10
	// minSlice is the least slice that is worth a round, where the board has space for it.
	minSlice = 8 << 10
)

// Sizes are the sizes in bytes by which a call is divided and its path is chosen.
type Sizes struct {
	// Round is the most that a rank publishes in one round. Ranks that each have a core take small
	// steps, which stay in its cache. Ranks that share cores use CrowdedRound, so that they have to
	// take turns as seldom as possible. Each of two ranks reads only one chunk in a round, so theirs are twice as long.
	Round, CrowdedRound int
	// Chunk is how much a rank moves between a device and the host at a time, and DeviceChunk how much
	// of an operand it stages on the device.
	Chunk, DeviceChunk int
	// ZeroCopyFrom is the least vector that is folded in place. Two ranks use PairZeroCopyFrom,
	// below which exchanging copies costs them less than a second round does.
	ZeroCopyFrom, PairZeroCopyFrom int
	// BlockZeroCopyFrom is the least block of any other collective that is accessed in place.
	BlockZeroCopyFrom int
	// MeasureEvery is how many bytes the ranks work through between two measurements of their distance. With 0 they never measure.
	MeasureEvery int
}

// DefaultSizes returns the sizes that have measured best.
func DefaultSizes() Sizes {
	return Sizes{
		Round: 64 << 10, CrowdedRound: 256 << 10, Chunk: costmodel.Chunk, DeviceChunk: costmodel.DeviceChunk,
		ZeroCopyFrom: 4 << 10, PairZeroCopyFrom: 128 << 10, BlockZeroCopyFrom: 32 << 10, MeasureEvery: 32 << 20,
	}
}

// limits are the sizes for one communicator. All its members compute the same ones.
type limits struct {
	enabled      bool // false if the settings ask for a schedule
	auto         bool // they leave the path to the runner
	tiny         int  // the longest source that is stored behind the flag
	slicedFrom   int  // the least vector of which each rank folds one slice
	zeroCopyFrom int  // the least vector that is folded in place
	blocksFrom   int  // the least block that is accessed in place
	whole        int  // what a rank publishes in a round if all ranks read all of it
	short        int  // the same for a source of less than two such rounds, which one rank then reads while the other writes
	slice        int  // what it publishes for each rank in a round otherwise
	exchange     int  // what each of two ranks publishes in a round of an exchange
	chunk        int
}

func newLimits(cfg Config) limits {
	ranks, slot := cfg.Group.Size(), cfg.Board.SlotSize()
	l := limits{
		enabled: true, slicedFrom: slicedFrom / ranks, zeroCopyFrom: cfg.Sizes.ZeroCopyFrom,
		blocksFrom: cfg.Sizes.BlockZeroCopyFrom,
		whole:      min(cfg.Sizes.Round, slot), chunk: cfg.Sizes.Chunk,
	}
	if cfg.Crowded {
		l.whole = min(cfg.Sizes.CrowdedRound, slot)
	}
	l.short = l.whole
	if ranks == 2 {
		l.zeroCopyFrom, l.whole = cfg.Sizes.PairZeroCopyFrom, min(2*l.whole, slot)
	}
	l.slice = min(max(l.whole/ranks, min(l.whole, minSlice)), slot/ranks)
	if l.slice > cacheLine {
		l.slice -= l.slice % cacheLine
	}
	l.exchange = max(l.whole/2, 1)
	switch cfg.Algorithm {
	case settings.Auto:
		l.auto = true
	case settings.Whole:
		l.slicedFrom, l.zeroCopyFrom, l.blocksFrom = math.MaxInt, math.MaxInt, math.MaxInt
	case settings.Sliced:
		l.slicedFrom, l.zeroCopyFrom = 0, 1
	default:
		l.enabled = false
	}
	l.tiny = min(maxTiny, l.whole, l.slicedFrom-1, l.zeroCopyFrom-1)
	return l
}

// wholeFor returns how much of a source of so many bytes a rank publishes in a round, if all ranks read all of it.
func (l *limits) wholeFor(bytes int) int {
	if bytes < 2*l.whole {
		return l.short
	}
	return l.whole
}
