// Package metrics gives a program the Prometheus metrics of its rank: collectives and their
// times, bytes by transport, time spent waiting, errors, and the use of devices.
// docs/metrics.md lists them. A program that does not import this package links nothing of
// Prometheus, and `gompirun --metrics-addr` still serves its metrics.
//
// A collector may be used from any goroutine, also during collectives.
package metrics

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/meter/prom"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// NewCollector has the rank count its collectives from now on, and returns a collector of
// its metrics. They cover all of the rank's communicators, whichever c is, and their label
// "rank" is its number in the job. After Close the collector keeps giving the last counts.
//
// If c is not a communicator, registering the collector fails.
func NewCollector(c *comm.Comm) prometheus.Collector {
	inner := opaque.Unwrap(c)
	if !inner.Valid() {
		return invalid{prometheus.NewInvalidDesc(errNoComm)}
	}
	env := inner.Env()
	env.Meter.Start()
	return prom.NewRank(env.Topology.Rank, env.Job.Reading)
}

var errNoComm = errors.New("metrics.NewCollector needs a communicator from Init")

type invalid struct{ desc *prometheus.Desc }

func (i invalid) Describe(to chan<- *prometheus.Desc) { to <- i.desc }
func (i invalid) Collect(to chan<- prometheus.Metric) {
	to <- prometheus.NewInvalidMetric(i.desc, errNoComm)
}
