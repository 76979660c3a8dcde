package shmem

import "sync/atomic"

// Loans are the places where a rank says which of its memory a neighbour may read.
type Loans [256]Loan

// Loan lets a lender take its memory back at any time when the borrower is not reading.
//
// Invariant: state is 0, or twice the loan's number, plus 1 while the borrower reads.
// Terms is written only while it is 0.
type Loan struct {
	state atomic.Uint64
	Terms [line - 8]byte // aligned to 8
}

// Offer opens the loan under a number above 0 that the lender never uses twice.
func (l *Loan) Offer(number uint64) { l.state.Store(2 * number) }

// Take reports whether the loan of this number is still open. If so it stays open until Return.
func (l *Loan) Take(number uint64) bool { return l.state.CompareAndSwap(2*number, 2*number+1) }

// Return ends what Take began.
func (l *Loan) Return(number uint64) { l.state.CompareAndSwap(2*number+1, 2*number) }

// Revoke closes the loan, and reports false if it cannot since the borrower is reading.
func (l *Loan) Revoke(number uint64) bool { return l.state.CompareAndSwap(2*number, 0) }
