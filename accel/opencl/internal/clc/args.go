package clc

import (
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// No argument is larger than 1 KiB, which is what OpenCL promises that a kernel can take.

// MaxAddresses is the most operands that an argument has.
const MaxAddresses = len(FoldArgs{}.Rows)

// FoldArgs describes some folds that have equally many operands. The second dimension of the launch numbers them.
type FoldArgs struct {
	Ranks, Factor         uint64 // of kernelplan.Variant
	Sources, Destinations uint32
	Rows                  [117]uint64 // from kernelplan.Variant.AppendRow
}

const foldArgsSource = `
typedef struct {
  ulong ranks, factor;
  uint sources, destinations;
  ulong rows[ROW_WORDS];
} Args;
`

// MoveArgs describes some moves, which the second dimension of the launch numbers.
type MoveArgs struct {
	Moves     [24]kernelplan.Move
	Addresses [72]driver.Addr
}

// FillArgs describes a fill, whose bytes are cut up as those of a kernelplan.Move with the widest units.
type FillArgs struct {
	Dst         driver.Addr
	Units       uint64
	Head, Loose uint32
	Pattern     uint32 // of each aligned word
}

// BoxArgs describes some boxes, whose blocks are work-groups.
type BoxArgs [7]kernelplan.Box

// AccumulateArgs is a driver.Accumulation.
type AccumulateArgs struct {
	X, Y, Sum, State driver.Addr
	Count            uint64
}

// stateSource has what the kernels of an exact sum share. The constants are those of exact.Sum.
const stateSource = `
typedef struct {
  ulong x, y, sum, state, count;
} Args;

enum { UNIT_EXPONENT = -2148, DIGITS = 67, WORDS = 2 * DIGITS };
enum { MARK_NAN, MARK_PLUS_INFINITY, MARK_MINUS_INFINITY, MARK_POSITIVE, MARKS };

// The state is a fixed-point number for the terms of each sign, and a bit for each mark.
typedef struct {
  uint words[2][WORDS];
  uint marks;
} State;
`
