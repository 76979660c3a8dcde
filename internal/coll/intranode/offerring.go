package intranode

import (
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/gompirun/gompi/internal/shmem"
)

// A rank that enqueues a collective may be any number of calls ahead of the others. So it publishes what they need to
// know not in a round, but in an entry of a ring of its own. An entry has the layout of a slot. It stays until the
// call has ended on its rank, by when all ranks have made the call. A rank whose rings are full adds a larger one.
//
// Invariant: an entry's sequence number is written, and others' entries are looked for, under the board's lock.
type entry struct {
	seq  atomic.Uint64
	_    [shmem.BodyOffset - 8]byte
	slot shmem.Slot // its header has the signature, and the mode: offeredMode or else stagedMode
}

const firstRingEntries, ringGrowth = 64, 4

// offerRings is one member's view of the rings of all.
type offerRings struct {
	board     *shmem.Board
	segment   *shmem.Segment
	mappings  *shmem.Mappings
	rank      int
	entrySize int
	own       [][]byte
	extents   []shmem.Extent // of those
}

func newOfferRings(cfg *Config, rank, bodySize int) offerRings {
	size := int(unsafe.Offsetof(entry{}.slot)) + shmem.BodyOffset + bodySize
	return offerRings{
		board: cfg.Board, segment: cfg.Segment, mappings: cfg.Segment.NewMappings(), rank: rank,
		entrySize: (size + cacheLine - 1) / cacheLine * cacheLine,
	}
}

func (o *offerRings) entryIn(ring []byte, seq uint64) *entry {
	return (*entry)(unsafe.Pointer(&ring[int(seq%uint64(len(ring)/o.entrySize))*o.entrySize]))
}

// body returns the bytes of the body of an entry's slot.
func (o *offerRings) body(s *shmem.Slot) []byte {
	return unsafe.Slice((*byte)(s.Body()), o.entrySize-int(unsafe.Offsetof(entry{}.slot))-shmem.BodyOffset)
}

var errTooFarAhead = errors.New("over a million collectives have been enqueued and have not ended")

// take returns a free entry for a call. The calls up to ended are over.
func (o *offerRings) take(seq, ended uint64) (*entry, error) {
	entries := firstRingEntries
	for _, ring := range o.own {
		if e := o.entryIn(ring, seq); e.seq.Load() <= ended {
			return e, nil
		}
		entries *= ringGrowth
	}
	mine := o.board.Bulletin(o.rank)
	if len(o.own) == len(mine.Rings) {
		return nil, errTooFarAhead
	}
	ring, extent, err := o.segment.Alloc(entries * o.entrySize)
	if err != nil {
		return nil, err
	}
	mine.Rings[len(o.own)], o.own, o.extents = extent, append(o.own, ring), append(o.extents, extent)
	return o.entryIn(ring, seq), nil
}

// publish makes an entry visible. The caller holds the lock.
func (o *offerRings) publish(e *entry, seq uint64) {
	o.board.Bulletin(o.rank).RingCount = len(o.own)
	e.seq.Store(seq)
}

// find returns another member's entry for a call, or nil. It stays mapped until trim. The caller holds the lock.
func (o *offerRings) find(member int, seq uint64) (*entry, error) {
	theirs := o.board.Bulletin(member)
	for _, extent := range theirs.Rings[:theirs.RingCount] {
		if o.board.Left(member) {
			break
		}
		ring, err := o.mappings.Map(extent)
		if err != nil {
			return nil, err
		}
		if e := o.entryIn(ring, seq); e.seq.Load() == seq {
			return e, nil
		}
	}
	return nil, nil
}

func (o *offerRings) trim() { o.mappings.Trim() }

// close frees this rank's rings. It has left the board.
func (o *offerRings) close() (err error) {
	o.mappings.Close()
	for i, ring := range o.own {
		err = errors.Join(err, o.segment.Free(ring, o.extents[i]))
	}
	return err
}
