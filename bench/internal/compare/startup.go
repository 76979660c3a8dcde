package compare

import "strconv"

// fillStartup plans a whole job that only calls Init and Barrier. It has one cell, which has no size.
func (p *plan) fillStartup() error {
	p.turns, p.warmUp = [][]cell{{{operation: "startup"}}}, true
	p.ours = func(string, []cell) []string {
		return []string{"startup", "-n", strconv.Itoa(p.ranks), "-bind-to", p.BindTo}
	}
	p.peers, p.program, p.byWall = peersByPath[p.path], "mpi_startup", true
	p.theirs = func(string, []cell) []string { return nil }
	return nil
}
