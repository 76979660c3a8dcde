// Package comm joins a process to its job, and gives it communicators: groups of ranks
// that send each other messages, and that collectives run on.
//
// A process started alone is a job of one rank. Ranks on one host talk through shared
// memory, and all others through TCP.
//
// Everything here may be called from any goroutine. A buffer belongs to a call until that
// returns, and to a [Request] until it is over.
//
// Bad arguments, a truncated message, and a send or a receive whose context has ended are errors
// of that call alone. Any other failure breaks the communicator on all its ranks permanently:
// their calls on it then return the first cause, which also matches [ErrBroken]. [Comm.Shrink]
// gives the ranks that are left a new one.
package comm

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Comm is one rank's end of a communicator.
type Comm struct{ commBox }

type commBox = opaque.Box[communicator.Comm]

func (c *Comm) inner() *communicator.Comm { return opaque.Unwrap(c) }

// member is inner for the methods that cannot return an error.
func (c *Comm) member(method string) *communicator.Comm {
	if !c.inner().Valid() {
		panic("comm: " + method + " of a nil communicator: Split returns nil to a rank that passes a negative color, and so do calls that fail")
	}
	return c.inner()
}

// String returns the name that errors give the communicator, such as "world" or "world/3:1".
func (c *Comm) String() string {
	if !c.inner().Valid() {
		return "<nil>"
	}
	return c.inner().Name()
}

// Rank returns this process's number, from 0 to Size()-1.
func (c *Comm) Rank() int { return c.member("Rank").Rank() }

// Size returns the number of ranks.
func (c *Comm) Size() int { return c.member("Size").Size() }

// WorldRanks returns, for each rank, its number in the communicator from Init.
func (c *Comm) WorldRanks() []int { return c.member("WorldRanks").WorldRanks() }

// LocalRank returns this rank's number among those on its host, from 0 to LocalSize()-1.
func (c *Comm) LocalRank() int {
	rank, _ := c.member("LocalRank").Local()
	return rank
}

// LocalSize returns the number of the communicator's ranks on this host.
func (c *Comm) LocalSize() int {
	_, size := c.member("LocalSize").Local()
	return size
}

// Err returns nil unless this rank knows c to be broken, or has closed it. The error then matches
// [ErrBroken] and the cause, or [ErrClosed].
func (c *Comm) Err() error {
	if err := c.inner().Failure(); err != nil {
		return c.inner().StateError(err)
	}
	return nil
}

// Split returns a communicator of the ranks that pass the same color, numbered in the order
// of their keys, and where those are equal, as in c. A rank that passes a negative color
// gets nil. All ranks call it, in order with c's collectives.
//
// Communicators share connections, but neither messages nor the order of collectives, and
// one goes on when another is broken. Errors call the result "world/3:1" if collective 3 of
// the world made it, for color 1.
//
// Like any collective, Split may fail on some ranks and succeed on others. That breaks c, and
// calls on the result fail if they need a rank on which Split has failed.
func (c *Comm) Split(ctx context.Context, color, key int) (*Comm, error) {
	child, err := c.inner().Split(ctx, color, key)
	return opaque.Wrap[Comm](child), err
}

// Dup is [Comm.Split] into one communicator with the same ranks.
func (c *Comm) Dup(ctx context.Context) (*Comm, error) { return c.Split(ctx, 0, 0) }

// SplitByHost is [Comm.Split] into a communicator for each host.
func (c *Comm) SplitByHost(ctx context.Context) (*Comm, error) {
	child, err := c.inner().SplitByHost(ctx)
	return opaque.Wrap[Comm](child), err
}

// Shrink returns a communicator of the ranks that call it, in their order in c. It waits
// until every other rank has called it, closed c or died, and works on a broken communicator.
// All callers get the same ranks, whoever dies meanwhile. One that dies too late to be left
// out breaks the result, which can be shrunk in its turn; c cannot be shrunk twice.
// Errors call the results "world/shrunk", "world/shrunk2" and so on.
//
// A rank whose ctx ends in Shrink still counts as having called it, so the others may get a
// communicator that has this rank in it. The rank should call Shrink again, which gives it
// the same result as the others, or close c, which makes their calls that need it fail.
//
// A rank whose host is silent for the heartbeat counts as dead. So if the network is
// partitioned, Shrink succeeds on every side, and each gets a communicator of its own ranks.
// A program that must not go on twice checks for a quorum, as the example shows.
func (c *Comm) Shrink(ctx context.Context) (*Comm, error) {
	child, err := c.inner().Shrink(ctx)
	return opaque.Wrap[Comm](child), err
}

// Close leaves the communicator, without waiting for the other ranks to do the same. For the
// one from Init, it closes all others too and leaves the job.
//
// Messages whose sends have returned are still delivered, unless their communicator is broken.
// Leaving the job waits until other hosts have taken them, and is an error if nothing moves for
// [Config.Heartbeat]. Sends that have been started may finish, and it is an error if one fails or
// two seconds pass in which none of them advances. Other calls and requests that are under way fail with
// [ErrClosed]. Closing again, or closing nil, does nothing.
func (c *Comm) Close() error { return c.inner().Close() }

// Abort ends all ranks of the job, and does not return. The job's exit status is the low
// byte of code, or 1 if that is 0.
func (c *Comm) Abort(code int) { c.member("Abort").Env().Job.Abort(code) }

// Route says how a collective ran, with the values that the fields of [Config] take. A field is
// "none" where there was no need of a transport, an algorithm or an operator.
type Route struct {
	Transport string // tcp if any two ranks need it
	Algorithm string
	Operator  string // host or device: which of them did the arithmetic
}

// LastRoute returns how this rank ran its latest collective, or the zero Route before the
// first. No collective may be running.
func (c *Comm) LastRoute() Route { return Route(c.member("LastRoute").Route()) }

// Alloc returns n zeroed elements of host memory that the ranks of this host can read and
// write in place. That saves copies in long collectives for which all of them pass such
// buffers, and in long messages from it to a rank of this host. It is a local call. The memory
// lasts until the buffer is freed, also past Close. It is an error if it would pass the memory
// limit of the process's cgroup.
func Alloc[T any](c *Comm, n int) (accel.Buffer[T], error) {
	var v offload.View
	size, err := offload.SizeFor[T](n)
	if err == nil {
		v, err = c.inner().Alloc(size)
	}
	return opaque.WrapValue[accel.Buffer[T]](v), c.inner().CallError("alloc", err)
}
