package numa

import (
	"os"
	"slices"
	"sync"
	"unsafe"
)

// layout returns the host's nodes as they were first read, for choices that need no current
// figures. The list may be empty.
var layout = sync.OnceValue(func() []Node {
	nodes, _ := Nodes() // without nodes, memory is left unplaced
	return nodes
})

// OfCPU returns the node of a CPU, or -1 if it is not known.
func OfCPU(cpu int) int {
	for _, n := range layout() {
		if slices.Contains(n.CPUs, cpu) {
			return n.ID
		}
	}
	return -1
}

// Nearest returns the ID of the usable node that is nearest to node from, or -1 if there is
// none. Of equally near ones, or if from is unknown, it takes the first.
func Nearest(nodes []Node, from int) int {
	best, least := -1, 0
	for _, n := range nodes {
		if d := n.Distances[from]; n.Usable && (best < 0 || d < least) {
			best, least = n.ID, d
		}
	}
	return best
}

// choice returns the node to allocate on so as to be near node from. ok is false if there is
// nothing to choose, or if the user has given the process a policy, as numactl does.
func choice(from int) (id int, ok bool) {
	if len(layout()) < 2 || from < 0 || !threadHasDefaultPolicy() {
		return 0, false
	}
	id = Nearest(layout(), from)
	return id, id >= 0
}

// PreferHere asks that the whole pages of the mapping b come from the node that the caller
// runs on. It does nothing where the kernel refuses, or there is one node.
//
// Pages that exist stay where they are, so for a shared file call it before fallocate. The
// mapping may reach past the file's end. The preference is stored with the file's range, so it
// applies whichever process later reserves or touches the pages.
func PreferHere(b []byte) {
	page := os.Getpagesize()
	b = b[min(len(b), int(-uintptr(unsafe.Pointer(unsafe.SliceData(b)))%uintptr(page))):]
	if id, ok := choice(Here()); ok && len(b) >= page {
		_ = Place(b[:len(b)/page*page], Preferred, id) // unplaced memory works as well
	}
}

// AllocatingNear runs allocate so that the pages it gets come from near a node, on the same
// terms as PreferHere. The goroutine must be locked to its thread.
func AllocatingNear(node int, allocate func()) {
	if id, ok := choice(node); ok && setThreadPolicy(Preferred, id) == nil {
		defer func() { _ = setThreadPolicy(byDefault) }() // the same call has just succeeded
	}
	allocate()
}

// Mode is one of the kernel's memory policies.
type Mode int

// The modes, as linux/mempolicy.h numbers them.
const (
	byDefault  Mode = iota
	Preferred       // one node, and others when it is full
	Bind            // only these nodes
	Interleave      // these nodes in turn
)
