package numa_test

import (
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gompirun/gompi/internal/sys/numa"
	"github.com/gompirun/gompi/internal/sys/numa/numatest"
)

const gib = 1 << 30

func read(t *testing.T, tree fstest.MapFS) []numa.Node {
	t.Helper()
	nodes, err := numa.Read(tree)
	if err != nil {
		t.Fatal(err)
	}
	return nodes
}

func TestShapes(t *testing.T) {
	confined := numatest.TwoSockets()
	numatest.Put(confined, "proc/self/status", "Mems_allowed:\t2\nMems_allowed_list:\t1")
	bothClasses := numatest.Tiered()
	numatest.Put(bothClasses, "sys/devices/system/node/node2/access0/initiators/read_bandwidth", "900000")
	fast := numa.Node{
		ID: 2, Usable: true, Capacity: 16 * gib, Free: 8 * gib, Available: 12 * gib,
		Distances: map[int]int{0: 13, 1: 23, 2: 10, 3: 30}, Bandwidth: 400e9, Latency: 130, Initiators: []int{0},
	}
	for name, c := range map[string]struct {
		tree         fstest.MapFS
		count, index int
		want         numa.Node
	}{
		"two sockets": {numatest.TwoSockets(), 2, 1, numa.Node{
			ID: 1, CPUs: []int{4, 5, 6, 7, 12, 13, 14, 15}, Usable: true, Capacity: 32 * gib, Free: 16 * gib, Available: 24 * gib, Distances: map[int]int{0: 21, 1: 10},
		}},
		"outside the cpuset": {confined, 2, 0, numa.Node{
			CPUs: []int{0, 1, 2, 3, 8, 9, 10, 11}, Capacity: 32 * gib, Free: 16 * gib, Available: 24 * gib, Distances: map[int]int{0: 10, 1: 21},
		}},
		"no CPUs":             {numatest.Tiered(), 4, 2, fast},
		"both access classes": {bothClasses, 4, 2, fast},
		"sparse": {numatest.Sparse(), 3, 2, numa.Node{
			ID: 252, Usable: true, Capacity: 16 * gib, Free: 8 * gib, Available: 12 * gib, Distances: map[int]int{0: 80, 8: 70, 252: 10},
		}},
		"no memory": {numatest.Sparse(), 3, 0, numa.Node{CPUs: []int{0, 1}, Distances: map[int]int{0: 10, 8: 40, 252: 80}}},
		"no NUMA": {numatest.NoNUMA(), 1, 0, numa.Node{
			CPUs: []int{0, 1, 2}, Usable: true, Capacity: 4 * gib, Free: 2 * gib, Available: 3 * gib, Distances: map[int]int{0: 10},
		}},
	} {
		if nodes := read(t, c.tree); len(nodes) != c.count || !reflect.DeepEqual(nodes[c.index], c.want) {
			t.Errorf("%s: got %+v, want %d nodes with %+v", name, nodes, c.count, c.want)
		}
	}
}

func TestDamagedTrees(t *testing.T) {
	for name, text := range map[string]string{
		"online": "0-x", "node1/cpulist": "4-", "node1/distance": "10", "node0/distance": "10 -1", "node0/meminfo": "Node 0 MemTotal: many kB",
	} {
		tree := numatest.TwoSockets()
		numatest.Put(tree, "sys/devices/system/node/"+name, text)
		if _, err := numa.Read(tree); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s holding %q: got %v", name, text, err)
		}
	}
	if nodes, err := numa.Read(fstest.MapFS{}); err == nil {
		t.Errorf("without sysfs: got %+v", nodes)
	}
}

func TestNearest(t *testing.T) {
	tiered := read(t, numatest.Tiered())
	got := []int{numa.Nearest(read(t, numatest.Sparse()), 0), numa.Nearest(tiered, 1), numa.Nearest(tiered[2:], 1), numa.Nearest(tiered[2:], -1), numa.Nearest(nil, 0)}
	if want := []int{8, 1, 3, 2, -1}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOfDevice(t *testing.T) {
	tree := fstest.MapFS{}
	numatest.Put(tree, "sys/bus/pci/devices/0000:3b:00.0/numa_node", "8")
	numatest.Put(tree, "sys/bus/pci/devices/0000:3c:00.0/numa_node", "-1")
	for address, want := range map[string]int{"0000:3b:00.0": 8, "0000:3c:00.0": -1, "0000:3d:00.0": -1} {
		if got := numa.OfDevice(tree, address); got != want {
			t.Errorf("%s is on node %d, want %d", address, got, want)
		}
	}
}
