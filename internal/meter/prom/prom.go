// Package prom turns the readings of ranks into Prometheus metrics, for the public
// collector and for gompirun. All of it may run concurrently.
package prom

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/settings"
)

// A family is a metric's name, and the labels that it has beside the rank.
type family struct {
	name, help string
	kind       prometheus.ValueType
	labels     []string
}

func counter(name, help string, labels ...string) *family {
	return &family{name, help, prometheus.CounterValue, labels}
}

func gauge(name, help string, labels ...string) *family {
	return &family{name, help, prometheus.GaugeValue, labels}
}

var (
	calls     = counter("collective_calls_total", "Collectives that have succeeded.", "collective", "algorithm")
	bytes     = counter("collective_bytes_total", "Bytes of the larger operand of those collectives.", "collective", "algorithm")
	durations = &family{name: "collective_duration_seconds", help: "How long those collectives took.", labels: calls.labels}
	decisions = counter("operator_decisions_total", "Reductions, by whether the host's or a device's operator ran.", "operator")
	traffic   = counter("transport_bytes_total", "Bytes exchanged with other ranks.", "transport", "direction")
	waited    = counter("wait_seconds_total", "Time in calls that could make no progress. A straggler has the least.")
	failures  = counter("errors_total", "Calls that have returned an error.", "cause")

	moved        = counter("device_transfer_bytes_total", "Bytes moved to, from and within device memory.", "device", "direction")
	staged       = counter("device_staged_bytes_total", "Bytes that the host copied into or out of pinned slabs.", "device")
	kernels      = counter("device_kernels_total", "Reduction kernels launched.", "device")
	staging      = gauge("device_staging_bytes", "Bytes of slabs and workspace held.", "device")
	poolUsed     = gauge("device_pool_used_bytes", "Bytes of the stream-ordered pool in use.", "device")
	poolReserved = gauge("device_pool_reserved_bytes", "Bytes that the pool holds, in use or not.", "device")
	poolLimit    = gauge("device_pool_limit_bytes", "Bytes that the pool keeps when they are not in use.", "device")

	families = []*family{
		calls, bytes, durations, decisions, traffic, waited, failures,
		moved, staged, kernels, staging, poolUsed, poolReserved, poolLimit,
	}
)

// Rank is the collector of one rank.
type Rank struct {
	read  func() *meter.Reading
	descs map[*family]*prometheus.Desc
}

// NewRank returns a collector that calls read for each scrape.
func NewRank(rank int, read func() *meter.Reading) *Rank {
	c := &Rank{read, map[*family]*prometheus.Desc{}}
	for _, f := range families {
		c.descs[f] = prometheus.NewDesc("gompi_"+f.name, f.help, f.labels, prometheus.Labels{"rank": strconv.Itoa(rank)})
	}
	return c
}

// Describe implements prometheus.Collector.
func (c *Rank) Describe(to chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		to <- d
	}
}

// Collect implements prometheus.Collector.
func (c *Rank) Collect(to chan<- prometheus.Metric) {
	r := c.read()
	put := func(f *family, value int64, labels ...string) {
		to <- prometheus.MustNewConstMetric(c.descs[f], f.kind, float64(value), labels...)
	}
	for _, s := range r.Calls {
		count, upTo := cumulate(s.Buckets)
		put(calls, int64(count), s.Collective, s.Algorithm)
		put(bytes, s.Bytes, s.Collective, s.Algorithm)
		to <- prometheus.MustNewConstHistogram(c.descs[durations], count, s.Took.Seconds(), upTo, s.Collective, s.Algorithm)
	}
	put(decisions, r.OnHost, settings.Host)
	put(decisions, r.OnDevice, settings.Device)
	for transport, t := range r.Traffic {
		put(traffic, t.Sent, transport, "sent")
		put(traffic, t.Received, transport, "received")
	}
	to <- prometheus.MustNewConstMetric(c.descs[waited], waited.kind, r.Waited.Seconds())
	for i, cause := range meter.Causes {
		put(failures, r.Errors[i], cause.Name)
	}
	for _, d := range r.Devices {
		put(moved, d.Up, d.Name, "host_to_device")
		put(moved, d.Down, d.Name, "device_to_host")
		put(moved, d.Within, d.Name, "device_to_device")
		put(staged, d.Staged, d.Name)
		put(kernels, d.Kernels, d.Name)
		put(staging, d.Staging, d.Name)
		put(poolUsed, d.PoolUsed, d.Name)
		put(poolReserved, d.PoolReserved, d.Name)
		put(poolLimit, d.PoolLimit, d.Name)
	}
}

// cumulate returns the number of calls, and how many took at most each bound, in seconds.
func cumulate(buckets [meter.Bounds + 1]uint64) (count uint64, upTo map[float64]uint64) {
	upTo = make(map[float64]uint64, meter.Bounds)
	for i, n := range buckets {
		count += n
		if i < meter.Bounds {
			upTo[float64(meter.Bound(i).Microseconds())/1e6] = count // Seconds would add a rounding error to the label
		}
	}
	return count, upTo
}
