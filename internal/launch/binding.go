package launch

import (
	"slices"

	"github.com/gompirun/gompi/internal/sys/numa"
)

// A core lists the CPUs, or hardware threads, of one physical core.
type core []int

// shareCores returns each rank's CPUs, which lie within one NUMA node.
func shareCores(cores []core, ranks int) [][]int { return shareByNode(cores, ranks, numa.OfCPU) }

// shareByNode gives ranks whole cores if there are enough. It assigns each rank in turn to the NUMA
// node that would then have the most cores per rank. A node's cores are divided among its ranks in
// consecutive runs, whose lengths differ by one at most.
func shareByNode(cores []core, ranks int, nodeOf func(cpu int) int) (shares [][]int) {
	if ranks > len(cores) {
		return shareThreads(cores, ranks)
	}
	var nodes [][]core
	for _, c := range cores {
		i := slices.IndexFunc(nodes, func(node []core) bool { return nodeOf(node[0][0]) == nodeOf(c[0]) })
		if i < 0 {
			i, nodes = len(nodes), append(nodes, nil)
		}
		nodes[i] = append(nodes[i], c)
	}
	counts := make([]int, len(nodes))
	for range ranks {
		best := 0
		for i := range nodes {
			if len(nodes[i])*(counts[best]+1) > len(nodes[best])*(counts[i]+1) {
				best = i
			}
		}
		counts[best]++
	}
	for i, node := range nodes {
		for rank := range counts[i] {
			shares = append(shares, slices.Concat(part(node, rank, counts[i])...))
		}
	}
	return shares
}

// shareThreads handles more ranks than cores. Ranks are dealt to the first hardware thread of every
// core, then to the second, and so on, wrapping round. The ranks that are on one core then divide
// its threads among them.
func shareThreads(cores []core, ranks int) [][]int {
	shares := make([][]int, ranks)
	ranksOnCore := make([][]int, len(cores))
	width := len(slices.MaxFunc(cores, func(a, b core) int { return len(a) - len(b) }))
	for rank, thread := 0, 0; rank < ranks; thread = (thread + 1) % width {
		for i := 0; i < len(cores) && rank < ranks; i++ {
			if thread < len(cores[i]) {
				ranksOnCore[i] = append(ranksOnCore[i], rank)
				rank++
			}
		}
	}
	for i, c := range cores {
		parts := min(len(ranksOnCore[i]), len(c))
		for j, rank := range ranksOnCore[i] {
			shares[rank] = part(c, j%parts, parts)
		}
	}
	return shares
}

// part returns the i'th of n nearly equal runs of s.
func part[T any](s []T, i, n int) []T { return s[i*len(s)/n : (i+1)*len(s)/n] }
