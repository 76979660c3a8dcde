package shm

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/p2p/link"
)

// The transport's shared memory holds the doorbells of all local ranks, and then one ring and its
// blocks for each ordered pair of them. Only the pages that are in use cost anything.
const (
	ringsAt    = 1 << 40
	ringStride = 2 * maxRingSize
)

// ringTransport makes the links from one rank to its neighbours and to itself.
type ringTransport struct {
	rank     int
	memory   link.Memory // nil if the rank has no neighbours
	locals   []int       // the ranks of this host; an index is a local rank
	local    int
	ringSize int
	bells    *doorbells
}

func (p provider) Open(r link.Resources) (link.Transport, error) {
	t := &ringTransport{rank: r.Rank, memory: r.Memory, locals: []int{r.Rank}}
	if r.Memory != nil {
		t.locals = r.Memory.LocalRanks()
	}
	t.local, t.ringSize = t.localRank(r.Rank), p.ringSize(len(t.locals))
	var err error
	if t.bells, err = openDoorbells(r.Memory, r.Poller, t.local, len(t.locals)); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *ringTransport) localRank(rank int) int {
	local, _ := slices.BinarySearch(t.locals, rank)
	return local
}

func (t *ringTransport) Reaches(peer int) bool {
	return peer == t.rank || t.memory != nil && t.memory.IsNeighbour(peer)
}

func (t *ringTransport) Connect(peer int, _ link.Generation) (link.Link, error) {
	local := t.localRank(peer)
	l := &ringLink{bells: t.bells, peerBell: peerBell{doorbell: t.bells.of(local)}}
	if peer == t.rank {
		l.out = newRing(privateMemory(ringHeaderSize + t.ringSize))
		l.in = l.out
		return l, nil
	}
	size := ringHeaderSize + t.ringSize
	for _, index := range [...]int{t.local*len(t.locals) + local, local*len(t.locals) + t.local} {
		mem, err := t.memory.Map(ringsAt+int64(index)*ringStride, int64(size+blocksPerRank*blockSize(t.ringSize)))
		if err != nil {
			return nil, errors.Join(err, l.Close())
		}
		l.mapped = append(l.mapped, mem)
	}
	l.out, l.in = newRing(l.mapped[0][:size]), newRing(l.mapped[1][:size])
	l.blocks = newBlocks(l.mapped[0][size:], l.mapped[1][size:], t.local < local)
	t.bells.requestConnect(&l.peerBell)
	return l, nil
}

func (t *ringTransport) Incoming(peers []int) []int {
	if t.bells.connectRequested() {
		t.bells.takeConnectRequests(func(local int) { peers = append(peers, t.locals[local]) })
	}
	return peers
}

func (t *ringTransport) Watch() {
	t.bells.arm()
	if t.bells.connectRequested() {
		t.bells.poller.Ready()
	}
}

func (t *ringTransport) Unwatch()     { t.bells.disarm() }
func (t *ringTransport) Close() error { return t.bells.close() }

// Close unmaps the rings.
func (l *ringLink) Close() (err error) {
	for _, mem := range l.mapped {
		err = errors.Join(err, unix.Munmap(mem))
	}
	return err
}
