package memspace

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/gompirun/gompi/internal/sys/numa"
)

// root is where the kernel describes the machine.
var root = os.DirFS("/")

// Host returns all the memory that this process may use, by ID.
func Host() (Space, error) {
	return predefined("host memory", func(_ []numa.Node, all Space) (Space, error) { return all, nil })
}

// HighestCapacity returns the target that has the most memory, or all that tie.
func HighestCapacity() (Space, error) {
	return predefined("highest capacity", func(_ []numa.Node, all Space) (Space, error) {
		return all.best(func(a, b Target) int { return cmp.Compare(b.Capacity(), a.Capacity()) }), nil
	})
}

// HighestBandwidth returns, for each node that has processors, the fastest of the targets that
// are local to them. The fastest of all come first. It needs the firmware's figures.
func HighestBandwidth() (Space, error) {
	return predefined("highest bandwidth", func(_ []numa.Node, all Space) (Space, error) {
		return all.bestForEach(faster), all.need("bandwidth", hasBandwidth)
	})
}

// LowestLatency is like [HighestBandwidth], for latency.
func LowestLatency() (Space, error) {
	return predefined("lowest latency", func(_ []numa.Node, all Space) (Space, error) {
		sooner := func(a, b Target) int { return cmp.Compare(a.node.Latency, b.node.Latency) }
		return all.bestForEach(sooner), all.need("latency", func(n numa.Node) bool { return n.Latency > 0 })
	})
}

// HighBandwidthMemory returns the targets without processors that some processors read faster
// than their own node's memory, fastest first. It needs the firmware's figures, and is
// [ErrEmpty] if they show no such target.
func HighBandwidthMemory() (Space, error) {
	return predefined("high-bandwidth memory", func(nodes []numa.Node, all Space) (Space, error) {
		return all.Filter(func(t Target) bool {
			return len(t.node.CPUs) == 0 && slices.ContainsFunc(nodes, func(own numa.Node) bool {
				return slices.Contains(t.node.Initiators, own.ID) && hasBandwidth(own) && own.Bandwidth < t.node.Bandwidth
			})
		}).Sort(faster), all.need("bandwidth", hasBandwidth)
	})
}

func faster(a, b Target) int        { return cmp.Compare(b.node.Bandwidth, a.node.Bandwidth) }
func hasBandwidth(n numa.Node) bool { return n.Bandwidth > 0 }

// predefined reads the machine's nodes, and returns the targets that choose picks from them.
func predefined(name string, choose func(nodes []numa.Node, all Space) (Space, error)) (Space, error) {
	nodes, err := numa.Read(root)
	if err != nil {
		return Space{}, fmt.Errorf("memspace: %s: %w: %w", name, ErrUnknown, err)
	}
	var s Space
	for _, n := range nodes {
		if n.Usable {
			s.targets = append(s.targets, Target{n})
		}
	}
	if s, err = choose(nodes, s); err == nil && s.Len() == 0 {
		err = ErrEmpty
	}
	if err != nil {
		return Space{}, fmt.Errorf("memspace: %s: %w", name, err)
	}
	return s, nil
}

// need returns an error unless the firmware gives the figure for every target, and says from
// which nodes it was measured.
func (s Space) need(figure string, has func(numa.Node) bool) error {
	for t := range s.All() {
		if !has(t.node) || len(t.node.Initiators) == 0 {
			return fmt.Errorf("%w: its firmware gives no %s for %v", ErrUnknown, figure, t)
		}
	}
	return nil
}

// best returns the targets that tie for first place.
func (s Space) best(compare func(a, b Target) int) Space {
	sorted := s.Sort(compare)
	return sorted.Filter(func(t Target) bool { return compare(t, sorted.targets[0]) == 0 })
}

// bestForEach returns the targets that are best among those of any one initiator.
func (s Space) bestForEach(compare func(a, b Target) int) Space {
	return s.Filter(func(t Target) bool {
		return slices.ContainsFunc(t.node.Initiators, func(initiator int) bool {
			local := s.Filter(func(other Target) bool { return slices.Contains(other.node.Initiators, initiator) })
			return slices.Contains(local.best(compare).ids(), t.ID())
		})
	}).Sort(compare)
}
