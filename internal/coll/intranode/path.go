package intranode

import "github.com/gompirun/gompi/internal/settings"

// Path is a way to run a call on a board. Every path gives the same bits.
type Path uint8

// The paths.
const (
	// startAgain means that the ranks began in different modes. Run returns it only with an error.
	startAgain Path = iota
	// Declined means that the way that was tried cannot carry out the call. If Run returns it, nothing
	// has been written, and a schedule must run the call.
	Declined
	// Tiny means that each rank made its result from sources that were stored behind the flags.
	Tiny
	// Whole means that each rank folded the whole of every vector.
	Whole
	// Sliced means that each rank folded one slice of every chunk.
	Sliced
	// ZeroCopy means that each rank folded one slice of the operands where they are.
	ZeroCopy
	// Pull means that each rank took the blocks that it needed from the others' slots.
	Pull
	// Exchange means that two ranks took each other's blocks from a buffer, and refilled it in the same pass.
	Exchange
	// ZeroCopyBlocks means that each block went from its source straight to its destination.
	ZeroCopyBlocks
	// Queued means that the ranks of a bound plan passed their sources through a queue, without a round.
	Queued
	// OneGPU means that one rank launched the kernel for all.
	OneGPU
	// EachGPU means that one rank on each of several GPUs launched the kernel for that GPU's share.
	EachGPU
)

// interrupted returns p and err if a round has failed, and startAgain if the ranks' modes have differed.
func (p Path) interrupted(err error) (Path, error) {
	if err != nil {
		return p, err
	}
	return startAgain, nil
}

// Algorithm returns the value of settings.Algorithm that routes and metrics give for the path.
func (p Path) Algorithm() string {
	if p == Sliced || p == ZeroCopy || p == EachGPU {
		return settings.Sliced
	}
	return settings.Whole
}
