// Package collective holds the operations that all ranks of a communicator call together.
//
// All ranks call the same collectives in the same order, with equal counts, types,
// operators and roots; otherwise they get [comm.ErrMismatch]. No rank returns before all
// have called. Collectives on one communicator run one at a time, in the order of their
// calls, so goroutines that do not agree on an order each need a communicator of their own.
// The runs of a plan after [Plan.Bind] are the exception to all of this.
//
// Buffers may be in host or device memory, mixed freely within a call and between ranks. One
// that a rank does not use, such as dst off the root of a Gather, may be the zero Buffer. Work
// queued on a device buffer must be complete before a call, and the result is complete when
// it returns; [Plan.Enqueue] needs neither.
//
// Where a buffer has a block for each rank, the blocks follow each other in the order of
// the ranks and fill it. Passing one buffer as both dst and src works in place. If only one
// of the two has blocks, the other is then the rank's own block, and may also be passed as
// that. Any other overlap is an error.
//
// The bits of a result depend only on the inputs and the number of ranks: package reduce
// gives the order.
//
// Errors are of type *[comm.Error]. Bad arguments are an error on that rank alone, with
// nothing sent and nothing changed. Any other error, a cancelled context included, breaks the
// communicator on all ranks permanently and leaves dst undefined. Either way nobody touches the
// buffers after the call has returned, and a src that is not in place is unchanged.
package collective
