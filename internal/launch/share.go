package launch

import "slices"

// A core lists the CPUs, or hardware threads, of one physical core.
type core []int

// shareCores returns each rank's CPUs. While there are enough cores, ranks get
// whole ones, in runs that differ in length by one at most. Beyond that they
// take the first thread of every core, then the second, and so on, wrapping
// round; the ranks that land on one core divide its threads among them.
func shareCores(cores []core, ranks int) [][]int {
	shares := make([][]int, ranks)
	if ranks <= len(cores) {
		for rank := range shares {
			shares[rank] = slices.Concat(part(cores, rank, ranks)...)
		}
		return shares
	}
	tenants := make([][]int, len(cores))
	width := len(slices.MaxFunc(cores, func(a, b core) int { return len(a) - len(b) }))
	for rank, thread := 0, 0; rank < ranks; thread = (thread + 1) % width {
		for i := 0; i < len(cores) && rank < ranks; i++ {
			if thread < len(cores[i]) {
				tenants[i] = append(tenants[i], rank)
				rank++
			}
		}
	}
	for i, c := range cores {
		parts := min(len(tenants[i]), len(c))
		for j, rank := range tenants[i] {
			shares[rank] = part(c, j%parts, parts)
		}
	}
	return shares
}

// part returns the i'th of n nearly equal runs of s.
func part[T any](s []T, i, n int) []T { return s[i*len(s)/n : (i+1)*len(s)/n] }
