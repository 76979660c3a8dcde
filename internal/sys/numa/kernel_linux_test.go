package numa_test

import (
	"errors"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/numa"
	"github.com/gompirun/gompi/internal/sys/numa/numatest"
)

const size = 1 << 20

// shared maps a new file that has no pages, nor any length.
func shared(t *testing.T) (b []byte, reserve func()) {
	fd, err := unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	if err == nil {
		b, err = unix.Mmap(fd, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = unix.Munmap(b), unix.Close(fd) })
	return b, func() {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Fallocate(fd, 0, 0, size)
		}
		if err != nil {
			t.Error(err)
		}
	}
}

func expectOn(t *testing.T, what string, b []byte, want int) {
	t.Helper()
	clear(b)
	nodes, err := numa.Locate(b)
	if got := slices.Compact(nodes); err != nil || len(got) != 1 || int(got[0]) != want {
		t.Errorf("%s is on nodes %v (%v), want %d", what, got, err, want)
	}
}

// on runs f aside on the node with the given ID.
func on(t *testing.T, id int, f func()) {
	numatest.OnEachNode(t, func(n numa.Node) {
		if n.ID == id {
			f()
		}
	})
}

// homes returns the nodes that have both memory and CPUs for this process.
func homes(t *testing.T) (ids []int) {
	numatest.OnEachNode(t, func(n numa.Node) {
		if here, first := numa.Here(), numa.OfCPU(n.CPUs[0]); here != n.ID || first != n.ID {
			t.Errorf("on node %d, Here is %d and OfCPU is %d", n.ID, here, first)
		}
		if n.Usable {
			ids = append(ids, n.ID)
		}
	})
	return ids
}

func TestPreferHereHoldsWhoeverReserves(t *testing.T) {
	ids := homes(t)
	for _, owner := range ids {
		for _, other := range ids {
			b, reserve := shared(t)
			on(t, owner, func() { numa.PreferHere(b[1:]) })
			on(t, other, reserve)
			expectOn(t, "the part of a page", b[:1], other)
			expectOn(t, "memory preferred before it was reserved", b[unix.Getpagesize():], owner)

			b, reserve = shared(t)
			on(t, other, reserve)
			on(t, owner, func() { numa.PreferHere(b) })
			expectOn(t, "memory preferred afterwards", b, other)
		}
	}
	numa.PreferHere(nil)
	numa.PreferHere(make([]byte, 10))
}

func TestAllocatingNear(t *testing.T) {
	home := homes(t)[0]
	for _, n := range numatest.Nodes(t) {
		if !n.Usable {
			continue
		}
		near, reserveNear := shared(t)
		later, reserveLater := shared(t)
		inner, reserveInner := shared(t)
		on(t, home, func() {
			numa.AllocatingNear(n.ID, func() {
				reserveNear()
				numa.PreferHere(inner)
				numa.AllocatingNear(home, reserveInner)
			})
			numa.AllocatingNear(-1, reserveLater)
		})
		expectOn(t, "memory allocated near a node", near, n.ID)
		expectOn(t, "memory of a thread that had a policy already", inner, n.ID)
		expectOn(t, "memory allocated afterwards", later, home)
	}
}

func TestRefusalIsSurvived(t *testing.T) {
	b, reserve := shared(t)
	ran := false
	numatest.Refusing(t, func() {
		if numa.Place(b, numa.Preferred, 0) == nil {
			t.Error("the kernel does not refuse")
		}
		numa.PreferHere(b)
		numa.AllocatingNear(0, func() { reserve(); ran = true })
	})
	if !ran {
		t.Error("nothing was allocated")
	}
}
