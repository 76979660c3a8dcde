package p2p

import (
	"sync"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// lentViews is the memory behind each of this rank's loans.
type lentViews struct {
	mu    sync.Mutex
	views [len(shmem.Loans{})]offload.View // empty where the loan is free
}

// Invariant: a loan's handle is an offload.Ref, which holds no pointers and fits in it.
var _ [len(shmem.Loan{}.Handle) - int(unsafe.Sizeof(offload.Ref{}))]struct{}

func handleOf(l *shmem.Loan) *offload.Ref { return (*offload.Ref)(unsafe.Pointer(&l.Handle)) }

// CanLendTo reports whether a peer can copy this rank's device memory directly.
func (m *Messenger) CanLendTo(peer int) bool { return m.neighbours.Loans(peer) != nil }

// lend opens a loan of v to a peer under a number, and returns its index. It reports false if the
// peer cannot read v, or if no loan is free.
func (m *Messenger) lend(peer int, v offload.View, number uint64) (index int, ok bool) {
	if !v.OnDevice() || !m.CanLendTo(peer) {
		return 0, false
	}
	var ref offload.Ref
	if peer != m.rank {
		if ref, ok = m.Exporter.Export(v); !ok {
			return 0, false
		}
	}
	m.lent.mu.Lock()
	defer m.lent.mu.Unlock()
	for index := range m.lent.views {
		if m.lent.views[index].Size() == 0 {
			l := &m.neighbours.Loans(m.rank)[index]
			m.lent.views[index], *handleOf(l) = v, ref
			l.Open(number)
			return index, true
		}
	}
	return 0, false
}

// revoke closes a loan. It first waits for a copy that the peer has begun.
func (m *Messenger) revoke(peer, index int, number uint64) {
	var w backoff.Waiter
	for l := &m.neighbours.Loans(m.rank)[index]; !l.Revoke(number); {
		if w.Pause() {
			if peer != m.rank && !m.neighbours.Alive(peer) {
				l.Release(number)
			}
			w.Sleep()
		}
	}
	m.lent.mu.Lock()
	defer m.lent.mu.Unlock()
	m.lent.views[index] = offload.View{}
}

// copyLoan copies the start of what a peer has lent to dst, and reports whether it could.
func (m *Messenger) copyLoan(peer, index int, number uint64, dst offload.View) (bool, error) {
	loans, d := m.neighbours.Loans(peer), offload.DeviceFor(dst)
	if loans == nil || d == nil {
		return false, nil
	}
	l := &loans[index]
	if !l.Acquire(number) {
		return false, match.ErrSendCancelled
	}
	defer l.Release(number)
	if peer == m.rank {
		m.lent.mu.Lock()
		src := m.lent.views[index]
		m.lent.mu.Unlock()
		return true, offload.Copy(dst, src.Range(0, dst.Size()))
	}
	if src, err := m.Imports.View(d, peer, handleOf(l), dst.Size()); err == nil {
		return true, offload.Copy(dst, src)
	}
	return false, nil
}
