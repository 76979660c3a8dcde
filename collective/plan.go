package collective

import (
	"context"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Plan is a collective whose arguments have been checked and kept, to run any number of
// times on whatever its buffers then hold. Making one is a local call.
//
// Run, Start and Enqueue each take the communicator's next place in the order of collectives
// before they return, and match any form of the same collective on other ranks. Several runs
// may be in flight, also of one plan: they are carried out one after another.
//
// [Plan.Bind] makes the runs faster, independent of that order, and fit for graphs.
type Plan struct{ planBox }

type planBox = opaque.Box[communicator.Plan]

// Request stands for a run that has been started.
type Request = comm.Request

func (p *Plan) inner() *communicator.Plan { return opaque.Unwrap(p) }

// Bind is a collective call: all ranks bind their plans in the same order. It checks once that the
// plans match, chooses the route, and maps the buffers. Binding a plan again does nothing.
//
// From then on the plan's runs match only the runs of the plans that it was bound with, in any
// form. They take no place in the communicator's order, so bound plans may run in any order and at
// the same time. A run allocates nothing, can be captured in a graph, and need not wait for a rank
// that it has no data for or from. If all ranks are on one host and all operands are in device
// memory, a run is the work of the GPUs alone. A failure of a run breaks the communicator.
//
// A bound plan holds shared memory and mappings until it or its communicator is closed. Freeing a
// buffer of it, or closing the buffers' device, makes later runs an error on this rank, and on the
// others once they need it.
func (p *Plan) Bind(ctx context.Context) error { return p.inner().Bind(ctx) }

// Run is the blocking call.
func (p *Plan) Run(ctx context.Context) error { return p.inner().Run(ctx) }

// Start returns at once. The collective advances on another goroutine, and owns the buffers
// until the request is over.
func (p *Plan) Start() (Request, error) {
	r, err := p.inner().Start()
	return opaque.WrapValue[Request](r), err
}

// Enqueue returns at once. The collective begins when the work queued on s so far is
// complete, and later work begins when it is. Meanwhile s is held by the driver, and no
// kernel spins. Nothing that releases s needs this process to call the driver, so the caller may go
// on to launch kernels, load libraries and free memory.
//
// Any number of streams works if all ranks enqueue in the same order. If they do not, each stream
// that is held needs a hardware queue of its own: see docs/gpu.md.
//
// If the collective fails, so does s, and its waits and its Close return the error. To give up
// on a collective that is queued, close its communicator.
func (p *Plan) Enqueue(s *accel.Stream) error { return p.inner().Enqueue(opaque.Unwrap(s)) }

// Close makes later runs an error. Those in flight go on. A graph that has the plan
// must not be launched again.
func (p *Plan) Close() error {
	p.inner().Close()
	return nil
}
