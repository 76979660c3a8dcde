package comm

import "github.com/gompirun/gompi/internal/fault"

// Causes that an [Error] wraps. Test for them with [errors.Is].
var (
	// ErrPeerLost means that a rank died or closed while this one needed it.
	ErrPeerLost = errPeerLost()
	// ErrMismatch means that ranks called different collectives, or one collective with
	// different counts, types, operators or roots; or that a message is no whole number of
	// the receiver's elements, or not a value of its type.
	ErrMismatch = errMismatch()
	// ErrTruncated means that a message is longer than the buffer, which holds its start.
	ErrTruncated = errTruncated()
	// ErrClosed means that the communicator, or the plan, has been closed.
	ErrClosed = errClosed()
	// ErrBroken is matched, beside the cause, by every error of a communicator that is broken. It tells
	// a deadline that has broken a collective from one that has only ended a send or a receive.
	ErrBroken = errBroken()
)

// These functions keep the names of internal packages out of the documentation.

func errPeerLost() error  { return fault.ErrPeerLost }
func errMismatch() error  { return fault.ErrMismatch }
func errTruncated() error { return fault.ErrTruncated }
func errClosed() error    { return fault.ErrClosed }
func errBroken() error    { return fault.ErrBroken }

// Error is the type of every error of this package and of package collective. Get it with
// [errors.As], as an *Error. Its fields are:
//
//	Op   string // the call, such as "allreduce" or "recv"
//	Comm string // the communicator, such as "world"
//	Seq  uint64 // the collective's number on it, from 1; or 0
//	Rank int    // the rank that is lost, differs or gave up; or -1
//
//	// If ranks' calls do not match, what Rank and another passed.
//	Field      string // collective, type, count, counts, operator or root; or empty
//	Value      string
//	OtherRank  int // or -1
//	OtherValue string
//
//	Err error // the cause
//
// Ranks are numbered as in the communicator. A rank that gives up a collective because its
// context has ended causes that context's error on all ranks.
type Error = fault.Error
