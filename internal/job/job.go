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

	platform     Platform
	initDeadline time.Time
	session      *launcher.Session
	network      *network
	started      bool // Start has succeeded, so the other ranks serve connections
}

// Close leaves the job. It is called once, when all communicators have been closed.
func (j *Job) Close() error {
	var errs []error
	if j.Endpoint == nil { // start-up has failed before there were any links
		errs = append(errs, j.network.close())
	} else {
		errs = append(errs, j.disconnect())
	}
	errs = append(errs, j.session.Close())
	if j.Topology.Segment != nil {
		errs = append(errs, j.Topology.Segment.Close())
	}
	return errors.Join(errs...)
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
