// Package comm joins a process to its job, and gives it a communicator: the group of ranks
// that a collective runs on.
//
// A process started alone is a job of one rank. Under gompirun, ranks on one host talk
// through shared memory, and through TCP where they cannot have any.
//
// The caller owns all buffers. One collective at a time may run on a communicator; its
// other methods may be called from any goroutine.
package comm

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/offload"
)

// Errors that calls wrap. Test for them with [errors.Is].
var (
	// ErrPeerLost means that a rank died or closed while this one needed it.
	ErrPeerLost = fault.ErrPeerLost
	// ErrMismatch means that ranks called different collectives, or one collective with
	// different counts, types, operators or roots.
	ErrMismatch = fault.ErrMismatch
	// ErrClosed means that the communicator has been closed.
	ErrClosed = fault.ErrClosed
)

// Comm is one rank's end of a communicator.
type Comm communicator.Comm

func (c *Comm) inner() *communicator.Comm { return (*communicator.Comm)(c) }

// Rank returns this process's number, from 0 to Size()-1.
func (c *Comm) Rank() int { return c.inner().Group().Rank }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.inner().Group().Size() }

// LocalRank returns this rank's number among those on its host, from 0 to LocalSize()-1.
func (c *Comm) LocalRank() int {
	rank, _ := c.inner().Group().Local()
	return rank
}

// LocalSize returns the number of ranks on this host.
func (c *Comm) LocalSize() int {
	_, size := c.inner().Group().Local()
	return size
}

// Close leaves the job, without waiting for the other ranks to do the same. A collective
// that is running on another goroutine fails. Closing again does nothing.
func (c *Comm) Close() error { return c.inner().Close() }

// Abort ends all ranks of the job, and does not return. The job's exit status is the low
// byte of code, or 1 if that is 0.
func (c *Comm) Abort(code int) { c.inner().Group().Job.Abort(code) }

// Route says how a collective ran, in the words of [Config]. A rank that is alone has the
// transport and the algorithm "none".
type Route struct {
	Transport string
	Algorithm string
	Operator  string // host or device
}

// LastRoute returns how this rank ran its latest collective, or the zero Route before the
// first. No collective may be running.
func (c *Comm) LastRoute() Route { return Route(c.inner().Route()) }

// Alloc returns n zeroed elements of host memory that the ranks of this host read and
// write in place during a collective, which saves two copies when all of them pass such
// buffers. It is a local call. The memory lasts until the buffer is freed, also past Close.
func Alloc[T any](c *Comm, n int) (accel.Buffer[T], error) {
	var v offload.View
	size, err := offload.SizeFor[T](n)
	if c == nil {
		err = errors.New("the communicator is nil")
	}
	if err == nil {
		v, err = c.inner().Alloc(size)
	}
	if err != nil {
		return accel.Buffer[T]{}, fmt.Errorf("alloc: %w", err)
	}
	return accel.Buffer[T](offload.As[T](v)), nil
}
