package offload

import (
	"sync/atomic"
	"testing"
)

// ownerRank is the rank whose memory a neighbour maps.
const ownerRank = 1

// fakeLease is open under the number that it holds.
type fakeLease struct {
	number atomic.Uint64
	loans  atomic.Int32
}

func (l *fakeLease) Acquire(number uint64) bool {
	if l.number.Load() != number {
		return false
	}
	l.loans.Add(1)
	return true
}

func (l *fakeLease) Release() { l.loans.Add(-1) }

// neighbour stands for another process, which maps the owner's memory on a device of its own.
type neighbour struct {
	device  *Device
	fake    *fakeDevice
	imports Imports
	lease   fakeLease
	recalls atomic.Int32
}

func newNeighbour(t *testing.T) *neighbour {
	n := new(neighbour)
	n.device, n.fake = openFake(t, 7)
	return n
}

func (n *neighbour) Recall(id uint64) bool {
	n.recalls.Add(1)
	return n.imports.Drop(ownerRank, id)
}

// export exports v to n, which must be possible.
func (n *neighbour) export(t *testing.T, v View) Ref {
	t.Helper()
	ref, ok := Export(v, n)
	if !ok {
		t.Fatal("the memory is not exported")
	}
	return ref
}

func (n *neighbour) offer(ref Ref, size int) Offer {
	return Offer{Owner: ownerRank, Ref: &ref, Size: size, Lease: &n.lease}
}

func (n *neighbour) borrow(t *testing.T, v View) Loan {
	t.Helper()
	loan, err := n.imports.Borrow(n.device, n.offer(n.export(t, v), v.size))
	check(t, err)
	return loan
}

// use borrows v and returns it, as a collective does. The result is where n has it mapped.
func (n *neighbour) use(t *testing.T, v View) View {
	t.Helper()
	loan := n.borrow(t, v)
	defer loan.Return()
	return loan.View
}

func (n *neighbour) expectMappings(t *testing.T, when string, want int) {
	t.Helper()
	if got := n.imports.Len(); got != want {
		t.Errorf("%s, the neighbour has %d mappings, want %d", when, got, want)
	}
}
