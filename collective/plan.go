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
type Plan struct{ planBox }

type planBox = opaque.Box[communicator.Plan]

// Request stands for a run that has been started.
type Request = comm.Request

func (p *Plan) inner() *communicator.Plan { return opaque.Unwrap(p) }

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
// kernel spins.
//
// A GPU has only so many queues, so collectives can wait on only 2 of a device's streams at a
// time, and Enqueue on one more is an error. Package cuda says how to raise that to 14.
//
// If the collective fails, so does s, and its waits and its Close return the error. To give up
// on a collective that is queued, close its communicator.
func (p *Plan) Enqueue(s *accel.Stream) error { return p.inner().Enqueue(opaque.Unwrap(s)) }

// Close makes later runs an error. Those in flight go on.
func (p *Plan) Close() error {
	p.inner().Close()
	return nil
}
