package info

import (
	"fmt"
	"strings"

	"github.com/gompirun/gompi/internal/sys/numa"
)

// describeNodes writes a line for each node. Distances are to the nodes in the same order.
func describeNodes(b *strings.Builder, nodes []numa.Node) {
	for _, n := range nodes {
		fmt.Fprintf(b, "numa:%-5d %s, %.1f GiB, %.1f GiB free, distances", n.ID, cpuList(n.CPUs), float64(n.Capacity)/(1<<30), float64(n.Free)/(1<<30))
		for _, other := range nodes {
			fmt.Fprint(b, " ", n.Distances[other.ID])
		}
		if n.Bandwidth > 0 {
			fmt.Fprintf(b, ", %.0f GB/s", n.Bandwidth/1e9)
		}
		if n.Latency > 0 {
			fmt.Fprintf(b, ", %d ns", n.Latency)
		}
		if n.Capacity > 0 && !n.Usable {
			b.WriteString(", not allowed to this process")
		}
		b.WriteString("\n")
	}
}

// cpuList writes ascending numbers as ranges.
func cpuList(cpus []int) string {
	if len(cpus) == 0 {
		return "no CPUs"
	}
	text := fmt.Sprint("CPUs ", cpus[0])
	for i := 1; i < len(cpus); i++ {
		switch {
		case cpus[i] != cpus[i-1]+1:
			text += fmt.Sprint(",", cpus[i])
		case i == len(cpus)-1 || cpus[i+1] != cpus[i]+1:
			text += fmt.Sprint("-", cpus[i])
		}
	}
	return text
}
