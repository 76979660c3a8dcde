package offload

import (
	"cmp"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// bindingWords is the shared memory of a Binding: the guard's words of each rank, and then two square matrices of
// flags, with a row for each rank that waits. If the ranks do not meet, one sets a ready flag when its operands are,
// and the rank whose kernels access them sets a done flag afterwards. The reader clears both, so that a graph can
// replay them.
//
// Invariant: streams store only to the lower half of such a flag. Its upper half is zero until a failure. It is then
// first made negative, so that no wait can end as if all were well, and at last positive, which ends every wait.
type bindingWords struct {
	parts       *BindingParts
	all         []driver.GuardWords
	mine        *driver.GuardWords
	ready, done []atomic.Uint64

	// These lie on the matrices' diagonals. phase is 0 between runs, and the watcher marks its upper half.
	phase, settled *atomic.Uint64

	guard            driver.Guard
	opening, closing []driver.FlagOp // before and after the kernels
	seenBegun        uint32          // by the watcher
}

// The phases of a rank that does not meet the others.
const (
	awaitingServed  = 1
	awaitingServers = 2
	phaseSeen       = 1 << 32
)

const (
	blockedHalf  = 1<<31 | 1<<30
	releasedHalf = 1 << 30
	// releasedTicket is above every real one.
	releasedTicket = releasedHalf << 32
)

// BindingWordsSize returns the size of BindingParts.Words.
func BindingWordsSize(ranks int) int { return ranks*driver.GuardLine + 2*ranks*ranks*8 }

func newBindingWords(p *BindingParts) bindingWords {
	n, me := p.Ranks, p.Rank
	flags := unsafe.Slice((*atomic.Uint64)(unsafe.Add(p.Words.host, n*driver.GuardLine)), 2*n*n)
	w := bindingWords{parts: p, all: unsafe.Slice((*driver.GuardWords)(p.Words.host), n), ready: flags[:n*n], done: flags[n*n:]}
	w.mine, w.phase, w.settled = &w.all[me], &w.ready[me*n+me], &w.done[me*n+me]
	op := func(kind driver.FlagKind, flag *atomic.Uint64, value uint64) driver.FlagOp {
		return driver.FlagOp{Kind: kind, Flag: w.addr(flag), Value: value}
	}
	if p.Meets {
		w.guard = driver.Guard{
			Words: p.Words.Addr(), State: cmp.Or(p.StateLoan.View, p.State).Addr(), AbortLag: abortLag, Rank: uint32(me), Ranks: uint32(n),
		}
		w.closing = []driver.FlagOp{op(driver.AwaitFlag, &w.mine.Flag, 1)}
		return w
	}
	w.guard = driver.Guard{Words: p.Words.Addr() + driver.Addr(me*driver.GuardLine), State: p.State.Addr(), Ranks: 1}
	// A phase sets some flags, waits for others, and clears those only when it has ended. So the watcher can tell
	// whose are missing.
	exchange := func(phase uint64, matrix []atomic.Uint64, to, from []int) (ops []driver.FlagOp) {
		ops = append(ops, op(driver.StoreFlag, w.phase, phase))
		for _, rank := range to {
			ops = append(ops, op(driver.StoreLowHalf, &matrix[rank*n+me], 1))
		}
		for _, rank := range from {
			ops = append(ops, op(driver.AwaitFlag, &matrix[me*n+rank], 1))
		}
		ops = append(ops, op(driver.StoreFlag, w.phase, 0))
		for _, rank := range from {
			ops = append(ops, op(driver.StoreLowHalf, &matrix[me*n+rank], 0))
		}
		return ops
	}
	w.opening = exchange(awaitingServed, w.ready, p.Servers, p.Served)
	w.closing = exchange(awaitingServers, w.done, p.Served, p.Servers)
	if !p.Kernels.Empty() { // their guard sets its flag only if they have worked
		w.closing = slices.Insert(w.closing, 1, op(driver.AwaitFlag, &w.mine.Flag, 1))
	}
	return w
}

// addr returns the address at which the device sees one of the words.
func (w *bindingWords) addr(word *atomic.Uint64) driver.Addr {
	return w.parts.Words.Addr() + driver.Addr(uintptr(unsafe.Pointer(word))-uintptr(w.parts.Words.host))
}

func (w *bindingWords) isOver(run Run) bool {
	if run.settles() {
		return w.settled.Load() >= run.Ticket()
	}
	return w.mine.Finished.Load() >= run.Ticket() && w.mine.Exited.Load() >= run.Ticket()
}

// appendAwaitOver appends a stream's waits for what isOver tells the host.
func (w *bindingWords) appendAwaitOver(ops []driver.FlagOp, run Run) []driver.FlagOp {
	await := func(word *atomic.Uint64) driver.FlagOp {
		return driver.FlagOp{Kind: driver.AwaitFlag, Flag: w.addr(word), Value: run.Ticket()}
	}
	if run.settles() {
		return append(ops, await(w.settled))
	}
	return append(ops, await(&w.mine.Finished), await(&w.mine.Exited))
}

// lastOver returns the ticket of the latest run that has ended.
func (w *bindingWords) lastOver() uint64 {
	if w.parts.Meets && w.parts.DstScratch.size == 0 {
		return max(w.settled.Load(), w.mine.Finished.Load())
	}
	return w.settled.Load()
}

// inRun reports whether a stream has reached a run, and waits for other ranks.
func (w *bindingWords) inRun() bool {
	if w.parts.Meets {
		return w.mine.Begun.Load() != w.mine.Ended.Load()
	}
	return w.phase.Load() != 0
}

// stuck reports whether the rank waits in the same place as at its previous call.
func (w *bindingWords) stuck() bool {
	if !w.parts.Meets {
		phase := w.phase.Load()
		if phase != 0 && phase&phaseSeen == 0 {
			w.phase.CompareAndSwap(phase, phase|phaseSeen)
		}
		return phase&phaseSeen != 0
	}
	before := w.seenBegun
	w.seenBegun = w.mine.Begun.Load()
	return w.seenBegun == before && w.inRun()
}

// appendMissing appends the ranks that this one waits for.
func (w *bindingWords) appendMissing(missing []int) []int {
	p := w.parts
	if p.Meets {
		for rank := range w.all {
			if w.all[rank].Begun.Load() != w.mine.Begun.Load() || w.all[rank].Busy.Load() != 0 && rank != p.Rank {
				missing = append(missing, rank)
			}
		}
		return missing
	}
	awaited, matrix := p.Served, w.ready
	if uint32(w.phase.Load()) == awaitingServers {
		awaited, matrix = p.Servers, w.done
	}
	for _, rank := range awaited {
		if uint32(matrix[p.Rank*p.Ranks+rank].Load()) == 0 {
			missing = append(missing, rank)
		}
	}
	return missing
}

func upperHalf(flag *atomic.Uint64) *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Add(unsafe.Pointer(flag), 4)) // all devices' hosts are little-endian
}

// eachFlag calls f with the upper halves of the flags for which a rank waits.
func (w *bindingWords) eachFlag(rank int, f func(upper *atomic.Uint32)) {
	n := w.parts.Ranks
	for other := range n {
		if other != rank {
			f(upperHalf(&w.ready[rank*n+other]))
			f(upperHalf(&w.done[rank*n+other]))
		}
	}
}

// abort keeps every rank from seeing a run end whose work has not been done, and after abortLag from beginning such work.
func (w *bindingWords) abort() {
	for rank := range w.all {
		w.eachFlag(rank, func(upper *atomic.Uint32) { upper.CompareAndSwap(0, blockedHalf) })
	}
	for rank := range w.all {
		w.all[rank].Abort.Store(1)
	}
}

// release ends all waits of this rank's streams. Kernels that are still queued undo a part of that.
func (w *bindingWords) release() {
	w.mine.Abort.Store(1)
	w.eachFlag(w.parts.Rank, func(upper *atomic.Uint32) { upper.Store(releasedHalf) })
	upperHalf(&w.mine.Flag).Store(releasedHalf)
	for _, word := range [...]*atomic.Uint64{&w.mine.Finished, &w.mine.Exited, w.settled} {
		word.Store(releasedTicket)
	}
}
