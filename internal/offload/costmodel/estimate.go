package costmodel

import (
	"math"

	"github.com/gompirun/gompi/internal/fold"
)

// Estimate returns the time that m takes on each side. docs/offload.md explains the terms.
func (t *Table) Estimate(m Reduction) Costs {
	if m.Kernel.Code < fold.User {
		m.Rates = Rates{t.hostRate(m.Kernel), t.DeviceRate[WidthIndex(m.Kernel.Type.Size)]}
	} else if m.Rates == (Rates{}) {
		return Costs{Device: math.Inf(1)} // only the host is known to run it
	}
	// A wide destination takes as long to write and to copy as several of the sources' size.
	widening := m.Kernel.ResultSize / m.Kernel.Type.Size
	for place := range m.Dsts {
		m.Dsts[place] *= widening
	}
	m.PeerDsts *= widening
	e := estimator{t, m, float64(m.Bytes), widening}
	if m.Factors > 0 {
		return Costs{e.exactOnHost(), e.exactOnDevice()}
	}
	switch m.Medium {
	case Board:
		if m.Isolated {
			return Costs{e.boardOnHost(), e.isolatedOnDevice()}
		}
		return Costs{e.boardOnHost(), e.boardOnDevice()}
	case Links:
		return Costs{e.linksOnHost() + e.travel(), e.linksOnDevice() + e.travel()}
	}
	return Costs{e.localOnHost(), e.localOnDevice()}
}

// Trivial reports whether the host folds this many bytes in a small part of the time that
// a kernel takes to start.
func (t *Table) Trivial(k *fold.Kernel, bytes int) bool {
	const margin = 8
	return k.Code < fold.User && float64(bytes)*margin < t.Launch*t.hostRate(k)
}

// hostRate returns the rate of a built-in operator. The table has none for limbs, which are as wide as a Loc, and like
// that are folded in portable Go.
func (t *Table) hostRate(k *fold.Kernel) float64 {
	if k.Type.Kind == fold.Limb {
		return t.HostRate[fold.LocInt64][fold.MinLoc]
	}
	return t.HostRate[k.Type.Kind][k.Code]
}

type estimator struct {
	*Table
	Reduction
	n        float64 // Bytes
	widening int     // how many times wider a result is than a source
}

// overlapped returns the time of a pipeline of equal pieces through two stages.
func overlapped(pieces, a, b float64) float64 { return a + b + (pieces-1)*max(a, b) }

// split returns how many pieces of at most limit bytes make up the message, and their size.
func (e *estimator) split(limit float64) (pieces, size float64) {
	pieces = max(math.Ceil(e.n/limit), 1)
	return pieces, e.n / pieces
}

// slabs returns the number and size of the pieces in the engine's staging pipeline, given how
// many operands it stages.
func (e *estimator) slabs(staged int) (pieces, size float64) {
	if staged == 0 {
		return 1, e.n
	}
	return e.split(float64(SlabSize(staged*e.Bytes)) / float64(staged))
}

// hostFold returns the time of a fold on the host over one piece. Memory bandwidth limits it as
// it limits a sum, unless the operator is slower than that even on data in the cache.
func (e *estimator) hostFold(size float64, srcs, dsts int) float64 {
	memory := e.Sum.At(size) * float64(srcs+dsts) / 3
	slowdown := e.HostRate[fold.Float32][fold.Sum] / e.Rates.Host
	sum := min(size/e.HostRate[fold.Float32][fold.Sum], e.Sum.At(size))
	return max(memory, sum*slowdown*float64(max(srcs-1, 1)))
}

// oneCore returns the time that one core takes to copy a piece that another core or the device
// has written.
func (e *estimator) oneCore(size float64) float64 {
	const unshared = 128 << 10 // the largest of Sizes that one thread copies alone
	part := min(size, unshared)
	return e.Copy.At(part) * size / max(part, 1)
}

// coldFold returns the time that one core takes to fold operands that have just arrived and are
// not in its cache. It is at least the time of copying them.
func (e *estimator) coldFold(size float64, srcs int) float64 {
	inCache := size * float64(max(srcs-1, 1)) / e.Rates.Host
	return max(inCache, e.oneCore(size)*float64(srcs+1)/2)
}

// kernel returns the time of a fold on the device over one piece, with some of the operands in
// pinned memory. A peer's memory counts as that: no link between GPUs is slower than the bus, and
// one GPU cannot measure it.
func (e *estimator) kernel(size float64, operands, pinnedSrcs, pinnedDsts int) float64 {
	memory := size * float64(operands) / e.Rates.Device
	bus := float64(pinnedSrcs)*max(e.Read.At(size)-e.Launch, 0) + float64(pinnedDsts)*max(e.Write.At(size)-e.Launch, 0)
	return e.Launch + max(memory, bus)
}

// copies returns the time of count copies that are queued together. Only the first pays the full
// latency.
func (e *estimator) copies(c *Curve, size float64, count int) float64 {
	if count == 0 {
		return 0
	}
	one := c.At(size)
	return one + float64(count-1)*(one-c[0]+e.Queue)
}

// foreign returns the time that the host spends on a piece of operands on other devices.
func (e *estimator) foreign(size float64) float64 {
	return float64(e.Srcs[Foreign])*e.Down.At(size) + float64(e.Dsts[Foreign])*e.Up.At(size)
}

// staged returns the time of the host copying a piece to or from a slab.
func (e *estimator) staged(size float64) float64 {
	if size < ParallelFrom {
		return e.oneCore(size)
	}
	return e.Copy.At(size)
}

// pageable returns the time that the host spends staging a piece for the device.
func (e *estimator) pageable(size float64) float64 {
	return float64(e.Srcs[Pageable]+e.Dsts[Pageable])*e.staged(size) + e.foreign(size)
}

func (e *estimator) localOnHost() float64 {
	pieces, size := e.slabs(e.Srcs[Resident] + e.Dsts[Resident] + e.Srcs[Foreign] + e.Dsts[Foreign])
	bus := e.copies(&e.Down, size, e.Srcs[Resident]) + e.copies(&e.Up, size, e.Dsts[Resident])
	return overlapped(pieces, bus, e.hostFold(size, e.Srcs.total(), e.Dsts.total())+e.foreign(size))
}

func (e *estimator) localOnDevice() float64 {
	pieces, size := e.slabs(e.Srcs[Pageable] + e.Dsts[Pageable] + e.Srcs[Foreign] + e.Dsts[Foreign])
	srcs, dsts := e.Srcs.total(), e.Dsts.total()
	return overlapped(pieces, e.kernel(size, srcs+dsts, srcs-e.Srcs[Resident]+e.PeerSrcs, dsts-e.Dsts[Resident]+e.PeerDsts), e.pageable(size))
}

// sharers returns how many ranks share this GPU and its bus.
func (e *estimator) sharers() float64 { return float64(max(e.Sharers, 1)) }

// switches returns the time of the context switches that let every rank on this GPU run once.
func (e *estimator) switches() float64 {
	if e.Sharers > 1 {
		return e.sharers() * e.Switch
	}
	return 0
}

// download and upload return the time of this rank's copies of one piece, while the other ranks
// on its GPU make theirs.
func (e *estimator) download(size float64, count int) float64 {
	return float64(count) * (e.Down[0] + (e.Down.At(size)-e.Down[0])*e.sharers())
}

func (e *estimator) upload(size float64, count int) float64 {
	t := e.Up[0] + (e.Up.At(size)-e.Up[0])*e.sharers()
	if size < float64(e.SmallUpload) {
		t += e.switches()
	}
	return float64(count) * t
}

// toHostAndBack returns the time of copying a piece to the host for folding, and its result back.
func (e *estimator) toHostAndBack(size float64) float64 {
	return e.download(size, e.Srcs[Resident]) + e.upload(size, e.Dsts[Resident])
}

func (e *estimator) boardOnHost() float64 {
	pieces, size := e.split(Chunk)
	// A rank copies the others' slices out and their results in, and folds its own. Each
	// line of the board is fetched twice: to be written, and to be read.
	others := size - size/float64(e.Ranks)
	exchange := 2*e.oneCore(others) + e.coldFold(size/float64(e.Ranks), e.Ranks)
	return overlapped(pieces, e.toHostAndBack(size), 2*exchange+e.foreign(size))
}

// boardKernel returns the time in which each GPU folds its slice of a piece, from all ranks and to all ranks.
func (e *estimator) boardKernel(size float64) float64 {
	elsewhere := e.Ranks - int(e.sharers())
	return e.kernel(size*e.sharers()/float64(e.Ranks), (1+e.widening)*e.Ranks, elsewhere, e.widening*elsewhere)
}

func (e *estimator) boardOnDevice() float64 {
	srcs, dsts := e.Srcs.total()-e.Srcs[Resident], e.Dsts.total()-e.Dsts[Resident]
	if srcs+dsts+e.Unexportable == 0 {
		return e.boardKernel(e.n)
	}
	pieces, size := e.split(DeviceChunk)
	// A piece goes up before the kernel and comes down after it, each way in its own pipeline.
	slabs := max(math.Ceil(size/float64(SlabSize(int(size)))), 1)
	staging := overlapped(slabs, e.upload(size, srcs)/slabs, float64(e.Srcs[Pageable])*e.staged(size/slabs)) +
		overlapped(slabs, e.download(size, dsts)/slabs, float64(e.Dsts[Pageable])*e.staged(size/slabs)) + e.foreign(size)
	if e.Unexportable > 0 {
		staging += float64(e.Unexportable) * (e.kernel(size, 2, 0, 0) + e.switches())
	}
	return overlapped(pieces, staging, e.boardKernel(size))
}

// wire returns the time that the host spends sending and receiving a piece. A rank sends and
// receives it about twice, or once if it has a single peer. The transport copies it at each end,
// and unlike in the measurement of Wire those copies do not stay within one cache. Shared memory costs
// only the copies. On a network that is slower than those copies, the piece takes as long as it is on that.
func (e *estimator) wire(size float64) float64 {
	peers, remote := float64(e.Ranks-1), float64(e.Ranks-1-e.Neighbours)
	return 2 * max(remote*e.Wire.At(size)+peers*2*e.oneCore(size), remote*size*e.Network.Byte) / float64(e.Ranks)
}

// travel returns the time that a message is on its way between hosts, beyond that of the loopback socket which wire has.
func (e *estimator) travel() float64 {
	if e.Neighbours == e.Ranks-1 {
		return 0
	}
	return max(e.Network.Latency-e.Wire[0], 0)
}

func (e *estimator) linksOnHost() float64 {
	pieces, size := e.split(float64(e.Slab * e.Ranks))
	host := e.wire(size) + e.coldFold(size/float64(e.Ranks), e.Ranks) + e.foreign(size)
	return overlapped(pieces, e.toHostAndBack(size), host)
}

func (e *estimator) linksOnDevice() float64 {
	pieces, size := e.split(float64(e.Slab * e.Ranks))
	// A rank folds its own part of the piece on the device. It sends the other parts, and then
	// its result.
	part := size / float64(e.Ranks)
	if !e.Isolated && e.Neighbours == e.Ranks-1 && e.Srcs.total()+e.Dsts.total() == e.Srcs[Resident]+e.Dsts[Resident] {
		// Neighbours copy both from device to device.
		return pieces * (2*e.kernel(size-part, 2, 0, 0) + e.kernel(part, e.Ranks+e.widening, 0, 0) + 2*e.switches())
	}
	bus := e.download(size-part, e.Srcs[Resident]) + e.download(part, e.Dsts[Resident]) + e.upload(size-part, e.Dsts[Resident])
	kernel := e.kernel(part, e.Ranks+e.widening, e.Ranks-e.Srcs[Resident], e.widening-e.Dsts[Resident])
	if size-part >= float64(e.SmallUpload) || e.Dsts[Resident] == 0 {
		kernel += e.switches()
	}
	host := e.wire(size) + e.pageable(part)
	if e.Dsts[Pageable]+e.Dsts[Foreign] > 0 {
		return overlapped(pieces, bus, host+kernel) // the host waits to take the result out of its slab
	}
	return overlapped(pieces, bus+kernel, host)
}

// isolatedOnDevice returns the time of neighbours whose devices cannot map each other's memory. No kernel can then work for all,
// so they send each other messages.
func (e *estimator) isolatedOnDevice() float64 {
	links := *e
	links.Neighbours, links.Slab = e.Ranks-1, neighbourSlab
	return links.linksOnDevice()
}
