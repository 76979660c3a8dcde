// Package numa finds the host's NUMA nodes, and places memory on them.
//
// It uses Linux's sysfs and system calls; elsewhere there are no nodes, and placing is refused.
// Callers own all memory. Everything may run concurrently.
package numa

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Node is one NUMA node, as it was when it was read.
type Node struct {
	ID   int
	CPUs []int
	// Usable says that it has memory, and that the process's cpuset allows it.
	Usable bool
	// In bytes. Available adds to Free the caches that the kernel can drop.
	Capacity, Free, Available int64
	Distances                 map[int]int // by node; 10 is to itself

	// The firmware's figures for reading this memory from the Initiators, which are the nodes
	// with the best access to it. They are zero if the firmware gives none.
	Bandwidth  float64 // bytes per second
	Latency    int     // nanoseconds
	Initiators []int
}

// Nodes reads this host's nodes.
func Nodes() ([]Node, error) { return Read(os.DirFS("/")) }

const nodeDir = "sys/devices/system/node/"

// Read returns the nodes that a root file system describes, by ID. A kernel that was built
// without NUMA has one.
func Read(root fs.FS) ([]Node, error) {
	r := &reader{root: root}
	var nodes []Node
	if _, err := fs.Stat(root, nodeDir+"online"); errors.Is(err, fs.ErrNotExist) {
		nodes = []Node{{CPUs: r.list("sys/devices/system/cpu/online"), Distances: map[int]int{0: 10}}}
		r.memory(&nodes[0], "proc/meminfo")
	} else {
		online := r.list(nodeDir + "online")
		for _, id := range online {
			nodes = append(nodes, r.node(id, online))
		}
	}
	allowed, limited := r.allowed()
	for i := range nodes {
		n := &nodes[i]
		n.Usable = n.Capacity > 0 && (!limited || slices.Contains(allowed, n.ID))
	}
	if r.err != nil {
		return nil, fmt.Errorf("reading the NUMA nodes: %w", r.err)
	}
	return nodes, nil
}

// A reader keeps its first error, so that its methods need not return any.
type reader struct {
	root fs.FS
	err  error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) text(name string) string {
	text, err := fs.ReadFile(r.root, name)
	r.fail(err)
	return strings.TrimSpace(string(text))
}

func (r *reader) number(name, text string) int {
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		r.fail(fmt.Errorf("/%s has %q where a number belongs", name, text))
		return 0
	}
	return n
}

func (r *reader) list(name string) []int { return r.parseList(name, r.text(name)) }

// parseList reads ranges such as 0-3,8.
func (r *reader) parseList(name, text string) (all []int) {
	const most = 1 << 16 // far more CPUs than a kernel takes
	for part := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' }) {
		first, last, isRange := strings.Cut(part, "-")
		if !isRange {
			last = first
		}
		for i, end := r.number(name, first), min(r.number(name, last), most); i <= end; i++ {
			all = append(all, i)
		}
	}
	return all
}

func (r *reader) node(id int, online []int) Node {
	dir := fmt.Sprint(nodeDir, "node", id, "/")
	n := Node{ID: id, CPUs: r.list(dir + "cpulist"), Distances: map[int]int{}}
	r.memory(&n, dir+"meminfo")
	// There is a column for each node that is online, whatever its ID.
	columns := strings.Fields(r.text(dir + "distance"))
	if len(columns) != len(online) {
		r.fail(fmt.Errorf("/%sdistance has %d columns for %d nodes", dir, len(columns), len(online)))
		return n
	}
	for i, other := range online {
		n.Distances[other] = r.number(dir+"distance", columns[i])
	}
	// Class 1 counts only CPUs as initiators. Class 0, all that older kernels have, counts devices too.
	for _, class := range []string{"access1/initiators", "access0/initiators"} {
		if n.Bandwidth == 0 && n.Latency == 0 {
			r.performance(&n, dir+class)
		}
	}
	return n
}

// memory reads lines that end like "MemFree: 123 kB".
func (r *reader) memory(n *Node, name string) {
	for line := range strings.Lines(r.text(name)) {
		words := strings.Fields(line)
		if len(words) < 3 || words[len(words)-1] != "kB" {
			continue
		}
		bytes := int64(r.number(name, words[len(words)-2])) << 10
		switch words[len(words)-3] {
		case "MemTotal:":
			n.Capacity = bytes
		case "MemFree:":
			n.Free, n.Available = bytes, n.Available+bytes
		case "Active(file):", "Inactive(file):", "SReclaimable:":
			n.Available += bytes
		}
	}
}

func (r *reader) performance(n *Node, dir string) {
	entries, _ := fs.ReadDir(r.root, dir) // most firmware gives none
	n.Initiators = nil
	for _, e := range entries {
		name := dir + "/" + e.Name()
		switch {
		case e.Name() == "read_bandwidth":
			n.Bandwidth = float64(r.number(name, r.text(name))) * 1e6
		case e.Name() == "read_latency":
			n.Latency = r.number(name, r.text(name))
		case strings.HasPrefix(e.Name(), "node"):
			n.Initiators = append(n.Initiators, r.number(name, e.Name()[len("node"):]))
		}
	}
	slices.Sort(n.Initiators)
}

// allowed returns the nodes of the process's cpuset, if it has one.
func (r *reader) allowed() (ids []int, limited bool) {
	const name = "proc/self/status"
	status, _ := fs.ReadFile(r.root, name)
	for line := range strings.Lines(string(status)) {
		if list, ok := strings.CutPrefix(line, "Mems_allowed_list:"); ok {
			return r.parseList(name, strings.TrimSpace(list)), true
		}
	}
	return nil, false
}

// OfDevice returns the node of a PCI device, such as 0000:3b:00.0, or -1 if it is not known.
func OfDevice(root fs.FS, address string) int {
	r := &reader{root: root}
	name := "sys/bus/pci/devices/" + address + "/numa_node"
	id := r.number(name, r.text(name))
	if r.err == nil {
		return id
	}
	return -1
}
