// Package job is the wire-up of a rank. It exchanges addresses with the other ranks of the job, finds
// its neighbours, opens the transports and the control plane, and measures the network. Close takes
// them down again.
//
// Join, Start and Close are called by one goroutine, in that order. The other methods may run
// concurrently. A Job keeps no caller's buffer.
package job

import (
	"errors"
	"log/slog"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/p2p"
)

// Job is one rank's part of a job. Its exported fields do not change after Join, except that Start
// sets Topology.Network.
type Job struct {
	Config   Config // resolved
	Logger   *slog.Logger
	Topology topology.Topology
	Endpoint *p2p.Endpoint
	Control  *control.Plane
	Meter    meter.Meter
	Tracer   *tracing.Tracer // nil unless the job is traced

	platform     Platform
	initDeadline time.Time
	session      *launcher.Session
	network      *network
	collector    *rank0Collector // or nil
	started      bool            // Start has succeeded, so the other ranks serve connections
	silent       bool
}

// Close leaves the job. It is called once, when all communicators have been closed.
func (j *Job) Close() error {
	defer j.releaseProcess()
	var errs []error
	switch {
	case j.Endpoint == nil: // start-up has failed before there were any links
		errs = append(errs, j.network.close())
	case j.silent:
		j.Endpoint.Imports.Close()
		errs = append(errs, j.network.close(), j.Endpoint.Close())
	default:
		errs = append(errs, j.disconnect())
	}
	errs = append(errs, j.session.Close())
	switch segment := j.Topology.Segment; {
	case segment == nil:
	case j.silent:
		errs = append(errs, segment.Abandon())
	default:
		errs = append(errs, segment.Close())
	}
	return errors.Join(append(errs, j.endTracing(closeDrain))...) // last, since rank 0 waits for the others
}

// Silence keeps the rank from telling the others anything more, so that after Close they take it for dead. It is called by
// the goroutine that then closes the communicators.
func (j *Job) Silence() {
	j.silent = true
	j.Endpoint.Silence()
	_ = j.network.stopListening() // nobody hears from a dead rank
	j.Control.Close()
}

// disconnect ends all traffic with the other ranks.
func (j *Job) disconnect() error {
	undelivered := j.Control.Flush()
	j.Endpoint.Imports.Close()
	if j.started {
		j.Control.TellWitnesses()
	}
	j.Control.Drain()
	err := j.network.stopListening()
	j.Control.Close()
	return errors.Join(undelivered, err, j.network.close(), j.Endpoint.Close())
}

// controlJob gives the control plane the network and the launcher.
type controlJob struct {
	*network
	session *launcher.Session
}

func (c controlJob) Blame(rank int) { c.session.Blame(rank) }
