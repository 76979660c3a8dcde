package memspace

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/sys/numa"
)

// Target is a NUMA node with memory that this process may use. Its figures are those of the
// moment when its predefined space was asked for.
type Target struct{ node numa.Node }

// ID returns the kernel's number for the node. The numbers may have gaps.
func (t Target) ID() int { return t.node.ID }

// CPUs returns the node's processors. Some kinds of memory have none.
func (t Target) CPUs() []int { return slices.Clone(t.node.CPUs) }

// Capacity returns the bytes of memory that the node has.
func (t Target) Capacity() int64 { return t.node.Capacity }

// FreeMemory returns the bytes that nothing uses, not even the kernel's caches.
func (t Target) FreeMemory() int64 { return t.node.Free }

// Distance returns the firmware's relative distance to the node with the given ID, if there is
// one. A node is at 10 from itself.
func (t Target) Distance(id int) (distance int, ok bool) {
	distance, ok = t.node.Distances[id]
	return distance, ok
}

// Bandwidth returns the bytes per second at which the best placed processors read the node's
// memory, if the firmware says.
func (t Target) Bandwidth() (bytesPerSecond float64, ok bool) {
	return t.node.Bandwidth, t.node.Bandwidth > 0
}

// Latency returns how long those processors wait for a read, if the firmware says.
func (t Target) Latency() (latency time.Duration, ok bool) {
	return time.Duration(t.node.Latency), t.node.Latency > 0
}

// String returns a name such as "node 2".
func (t Target) String() string { return fmt.Sprint("node ", t.node.ID) }

// Space is an ordered set of targets. The zero Space is empty.
type Space struct{ targets []Target }

// Len returns the number of targets.
func (s Space) Len() int { return len(s.targets) }

// All yields the targets in order.
func (s Space) All() iter.Seq[Target] { return slices.Values(s.targets) }

// Filter returns the targets that keep accepts, in the same order.
func (s Space) Filter(keep func(Target) bool) Space {
	return Space{slices.DeleteFunc(slices.Clone(s.targets), func(t Target) bool { return !keep(t) })}
}

// Sort returns the targets in the order of compare, which is as for [slices.SortStableFunc].
func (s Space) Sort(compare func(a, b Target) int) Space {
	return Space{slices.SortedStableFunc(s.All(), compare)}
}

// String lists the targets, as in "nodes [2 0]".
func (s Space) String() string { return fmt.Sprint("nodes ", s.ids()) }

func (s Space) ids() []int {
	ids := make([]int, len(s.targets))
	for i, t := range s.targets {
		ids[i] = t.ID()
	}
	return ids
}
