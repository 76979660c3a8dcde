package memspace

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/sys/numa"
)

// Policy says how a buffer's pages are spread over the targets of a space.
//
// Under every policy but Strict, pages go elsewhere when a target is full, and anywhere if the
// kernel refuses to place them, which [Usage] shows.
type Policy uint8

// The policies.
const (
	// Preferred takes the first target that has room for the buffer, or else the first.
	Preferred Policy = iota
	// Strict takes only the space's targets, the nearest first, or fails.
	Strict
	// Interleaved takes the targets in turn, a page at a time.
	Interleaved
	// Blocked cuts the buffer into equal runs of pages, one for each target in order.
	Blocked
	// Local takes the target that is nearest to the processor that allocates.
	Local
)

var policyNames = [...]string{"Preferred", "Strict", "Interleaved", "Blocked", "Local"}

func (p Policy) String() string {
	if int(p) < len(policyNames) {
		return policyNames[p]
	}
	return fmt.Sprintf("Policy(%d)", p)
}

// requiredNode returns the node that a buffer must be on to be reused by the caller, or -1 for any.
func (p *Pool) requiredNode() int {
	if p.policy != Local {
		return -1
	}
	nodes := make([]numa.Node, p.space.Len())
	for i, t := range p.space.targets {
		nodes[i] = t.node
	}
	return numa.Nearest(nodes, numa.Here())
}

// checkAvailable refuses a size that does not fit, since touching that many pages would make the
// kernel kill some process.
func (p *Pool) checkAvailable(nodes []numa.Node, size int) error {
	var available int64
	where := "the host"
	if p.policy == Strict {
		where = p.space.String()
	}
	for _, n := range nodes {
		if n.Usable && (p.policy != Strict || slices.Contains(p.space.ids(), n.ID)) {
			available += max(n.Available-min(n.Capacity/8, 1<<30), 0) // the kernel keeps some for itself
		}
	}
	if int64(size) > available {
		return fmt.Errorf("%d bytes are available on %s: %w", available, where, accel.ErrOutOfMemory)
	}
	return nil
}

// place applies the policy to a region that has no pages yet. nodes has current figures.
func (p *Pool) place(r *region, nodes []numa.Node) (err error) {
	ids := p.space.ids()
	switch p.policy {
	case Strict:
		return numa.Place(r.bytes, numa.Bind, ids...)
	case Interleaved:
		return numa.Place(r.bytes, numa.Interleave, ids...)
	case Local:
		return numa.Place(r.bytes, numa.Preferred, r.node)
	case Blocked:
		pages := len(r.bytes) / p.page
		edge := func(i int) int { return (i*pages + len(ids) - 1) / len(ids) * p.page }
		for i, id := range ids {
			if block := r.bytes[edge(i):edge(i+1)]; len(block) > 0 {
				err = errors.Join(err, numa.Place(block, numa.Preferred, id))
			}
		}
		return err
	}
	first := slices.IndexFunc(ids, func(id int) bool {
		return slices.ContainsFunc(nodes, func(n numa.Node) bool { return n.ID == id && n.Free >= int64(len(r.bytes)) })
	})
	return numa.Place(r.bytes, numa.Preferred, ids[max(first, 0)])
}
