package shmem

import "sync/atomic"

// Leases is the table in which a rank says which neighbours may read the memory that it lends them.
type Leases [256]Lease

// Lease is a neighbour's permission to access the buffers of messages that name it, or the operands on a board.
// The owner can revoke it without the neighbour's help.
//
// Invariant: state is 0, or holds the lease's number, a bit that says that it has been revoked, and the
// number of readers.
type Lease struct {
	state atomic.Uint64
	_     [line - 8]byte
}

const (
	leaseRevoked     = 1 << 15
	leaseNumberShift = 16
)

// Open opens the lease under a number from 1 to 2⁴⁸ − 1 that the owner never uses twice.
func (l *Lease) Open(number uint64) { l.state.Store(number << leaseNumberShift) }

// Valid reports whether the lease is open under this number. A reader that may race with the owner
// calls it after reading, in place of Acquire and Release.
func (l *Lease) Valid(number uint64) bool { return leaseValid(l.state.Load(), number) }

func leaseValid(state, number uint64) bool {
	return number != 0 && state&^(leaseRevoked-1) == number<<leaseNumberShift
}

// Acquire reports whether the lease is valid. If so, its owner keeps the memory until Release.
func (l *Lease) Acquire(number uint64) bool {
	for {
		state := l.state.Load()
		if !leaseValid(state, number) {
			return false
		}
		if l.state.CompareAndSwap(state, state+1) {
			return true
		}
	}
}

// Release ends what Acquire began.
func (l *Lease) Release() { l.state.Add(^uint64(0)) }

// Revoke makes the lease invalid, and reports whether no reader holds it. The owner calls it again until
// it does, or until the neighbour has died.
func (l *Lease) Revoke() (unread bool) { return l.state.Or(leaseRevoked)&(leaseRevoked-1) == 0 }
