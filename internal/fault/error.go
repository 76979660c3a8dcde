package fault

import (
	"errors"
	"fmt"
)

// Error is comm.Error, whose comment explains the fields.
type Error struct {
	Op   string
	Comm string
	Seq  uint64
	Rank int

	Field      string
	Value      string
	OtherRank  int
	OtherValue string

	Err error
}

// Wrap returns the Error of a call that failed with err. seq is 0 unless the call is a
// collective that had begun.
func Wrap(op, comm string, seq uint64, err error) error {
	e := &Error{Op: op, Comm: comm, Seq: seq, Rank: -1, OtherRank: -1, Err: err}
	if f, ok := errors.AsType[*Fault](err); ok {
		e.Rank = f.Rank
		if f.field != "" {
			e.Field, e.Value, e.OtherRank, e.OtherValue = f.field, f.value, f.other, f.otherValue
		}
	}
	return e
}

func (e *Error) Error() string {
	call := e.Op
	if e.Seq > 0 {
		call += fmt.Sprintf(" #%d", e.Seq)
	}
	if e.Comm != "" {
		call += " on " + e.Comm
	}
	return fmt.Sprintf("%s: %v", call, e.Err)
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }
