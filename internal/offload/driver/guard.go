package driver

import (
	"sync/atomic"
	"time"
)

// Guard makes kernels conditional. Each of some ranks on one GPU queues the same work under its guard, once for
// each run. The last rank whose stream arrives does the work, unless its Abort is set, and then tells all of
// them. No kernel waits for another rank.
//
// A rank's next run may start only when the previous one has ended, and has exited on that rank.
type Guard struct {
	Words Addr // PinnedMemory that holds the GuardWords of each rank
	State Addr // GuardStateSize bytes of DeviceMemory, which all ranks share and which start as zeros
	// Ticket is what the rank's Finished and Exited get. If it is 0, its Flag gets 1 instead.
	Ticket uint64
	// AbortLag is how long after Abort has been set a run may still miss it. It saves reading host memory.
	AbortLag    time.Duration
	Rank, Ranks uint32 // there are fewer than 2¹⁶ ranks
}

const (
	// GuardLine is the size of GuardWords.
	GuardLine = 128
	// AbortedRun is the Begun of a rank that has found its Abort set.
	AbortedRun = 1 << 16
)

// GuardStateSize returns the size of the State of some ranks' guards.
func GuardStateSize(ranks int) int { return (1 + ranks) * GuardLine }

// GuardWords is what a guard and the host tell each other about one rank. It starts as zeros. Work on the same
// GPU that follows a wait for Flag or Finished sees the run's results. The stores arrive in no order. In a
// run without a ticket, the rank's kernels clear the lower half of Flag unless they do the work themselves.
type GuardWords struct {
	Abort    atomic.Uint32 // set by the host
	Begun    atomic.Uint32 // the latest run at which the rank has arrived, counted from 1 and modulo 2¹⁶
	Ended    atomic.Uint32 // the latest whose work is done
	Busy     atomic.Uint32 // 1 while this rank does the work
	Flag     atomic.Uint64 // set when the work is done
	Finished atomic.Uint64 // set when the work is done
	Exited   atomic.Uint64 // set when the rank's own kernels no longer use State
	_        [GuardLine - 40]byte
}
