// Package collective holds the operations that all ranks of a communicator call together.
//
// All ranks call the same collectives in the same order, with equal counts, types,
// operators and roots; otherwise they get [comm.ErrMismatch]. No rank returns before all
// have called. Buffers may be in host or device memory, mixed freely within a call and
// between ranks. Passing one buffer as both dst and src works in place, and any other
// overlap is an error. Work queued on a device buffer must be complete before the call, and
// the result is complete when it returns.
//
// The bits of a result depend only on the inputs and the number of ranks: package reduce
// gives the order.
//
// Bad arguments are an error on that rank alone, with nothing sent and nothing changed.
// Any other error, a cancelled context included, breaks the communicator on all ranks for
// good and leaves dst undefined. Either way nobody touches the buffers after the call has
// returned, and a src that is not dst is unchanged.
//
// One collective at a time may run on a communicator.
package collective
