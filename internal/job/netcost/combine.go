package netcost

import "github.com/gompirun/gompi/internal/job/topology"

// These are in picoseconds.
var (
	least = topology.Network{Latency: 100e3, Message: 100e3, Byte: 1}
	most  = topology.Network{Latency: 1e12, Message: 1e9, Byte: 1e6}
	// assumed is gigabit Ethernet, which few clusters are slower than.
	assumed = topology.Network{Latency: 50e6, Message: 6e6, Byte: 8000}
)

// Combine returns the median of each figure over the results that have it, within a sane range. A figure that
// none has is that of gigabit Ethernet.
func Combine(results []topology.Network) topology.Network {
	combine := func(figure func(topology.Network) int64) int64 {
		var measured []int64
		for _, r := range results {
			if figure(r) > 0 {
				measured = append(measured, figure(r))
			}
		}
		if measured == nil {
			return figure(assumed)
		}
		return min(max(median(measured), figure(least)), figure(most))
	}
	return topology.Network{
		Latency: combine(func(n topology.Network) int64 { return n.Latency }),
		Message: combine(func(n topology.Network) int64 { return n.Message }),
		Byte:    combine(func(n topology.Network) int64 { return n.Byte }),
	}
}
