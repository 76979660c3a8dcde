package shmem

import "sync/atomic"

// Loans is the table in which a rank says which of its device memory a neighbour may read.
type Loans [256]Loan

// Loan is a permission to read device memory. The owner can revoke it whenever the reader is not
// reading.
//
// Invariant: state is 0, or twice the loan's number, plus 1 while the reader reads.
// Handle is written only while it is 0.
type Loan struct {
	state  atomic.Uint64
	Handle [line - 8]byte // aligned to 8
}

// Open opens the loan under a number above 0 that the owner never uses twice.
func (l *Loan) Open(number uint64) { l.state.Store(2 * number) }

// Acquire reports whether the loan of this number is still open. If so it stays open until Release.
func (l *Loan) Acquire(number uint64) bool { return l.state.CompareAndSwap(2*number, 2*number+1) }

// Release ends what Acquire began.
func (l *Loan) Release(number uint64) { l.state.CompareAndSwap(2*number+1, 2*number) }

// Revoke closes the loan, and reports false if it cannot because the reader is reading.
func (l *Loan) Revoke(number uint64) bool { return l.state.CompareAndSwap(2*number, 0) }
