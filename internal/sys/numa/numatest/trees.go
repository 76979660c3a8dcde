// Package numatest has machines of several shapes for tests, and ways to try the real kernel.
//
// Each call returns a tree of its own.
package numatest

import (
	"fmt"
	"strings"
	"testing/fstest"
)

// Node describes one node of a tree.
type Node struct {
	ID        int
	CPUs      string
	GiB       int // half of it is free, and a quarter is caches
	Distances string
	// Class is the access class under which the firmware's figures are, if there are Initiators.
	Class      int
	Initiators []int
	MBps, Nano int
}

// Tree returns a root file system with these nodes.
func Tree(nodes ...Node) fstest.MapFS {
	const dir = "sys/devices/system/node/"
	tree := fstest.MapFS{}
	var online []string
	for _, n := range nodes {
		online = append(online, fmt.Sprint(n.ID))
		put := func(name, text string) { Put(tree, fmt.Sprint(dir, "node", n.ID, "/", name), text) }
		put("cpulist", n.CPUs)
		put("distance", n.Distances)
		put("meminfo", meminfo(fmt.Sprint("Node ", n.ID, " "), n.GiB))
		access := fmt.Sprint("access", n.Class, "/initiators/")
		for _, id := range n.Initiators {
			put(fmt.Sprint(access, "node", id), "")
			put(access+"read_bandwidth", fmt.Sprint(n.MBps))
			put(access+"read_latency", fmt.Sprint(n.Nano))
			put(access+"write_bandwidth", "1")
		}
	}
	Put(tree, dir+"online", strings.Join(online, ","))
	return tree
}

// Put adds a file of one line, or replaces it.
func Put(tree fstest.MapFS, name, text string) {
	tree[name] = &fstest.MapFile{Data: []byte(text + "\n")}
}

func meminfo(prefix string, gib int) string {
	kB := gib << 20
	return fmt.Sprintf("%[1]sMemTotal:  %[2]d kB\n%[1]sMemFree:  %[3]d kB\n%[1]sActive(anon):  %[4]d kB\n%[1]sActive(file):  %[4]d kB\n"+
		"%[1]sInactive(file):  %[4]d kB\n%[1]sHugePages_Total:  0", prefix, kB, kB/2, kB/8)
}

// TwoSockets has no figures from its firmware.
func TwoSockets() fstest.MapFS {
	return Tree(Node{ID: 0, CPUs: "0-3,8-11", GiB: 32, Distances: "10 21"}, Node{ID: 1, CPUs: "4-7,12-15", GiB: 32, Distances: "21 10"})
}

// Tiered has two sockets, fast memory beside the first, and much slow memory beside the second.
func Tiered() fstest.MapFS {
	return Tree(
		Node{ID: 0, CPUs: "0-1,4", GiB: 64, Distances: "10 21 13 24", Class: 1, Initiators: []int{0}, MBps: 100_000, Nano: 90},
		Node{ID: 1, CPUs: "2-3", GiB: 64, Distances: "21 10 23 14", Class: 1, Initiators: []int{1}, MBps: 100_000, Nano: 80},
		Node{ID: 2, GiB: 16, Distances: "13 23 10 30", Class: 1, Initiators: []int{0}, MBps: 400_000, Nano: 130},
		Node{ID: 3, GiB: 512, Distances: "24 14 30 10", Initiators: []int{1}, MBps: 30_000, Nano: 300},
	)
}

// Sparse has gaps between its IDs, a node without memory, and one without CPUs.
func Sparse() fstest.MapFS {
	return Tree(
		Node{ID: 0, CPUs: "0-1", Distances: "10 40 80"},
		Node{ID: 8, CPUs: "2-3", GiB: 8, Distances: "40 10 70"},
		Node{ID: 252, GiB: 16, Distances: "80 70 10"},
	)
}

// NoNUMA has a kernel that was built without it.
func NoNUMA() fstest.MapFS {
	tree := fstest.MapFS{}
	Put(tree, "sys/devices/system/cpu/online", "0-2")
	Put(tree, "proc/meminfo", meminfo("", 4))
	return tree
}
