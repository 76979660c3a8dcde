package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
)

// A mapping is a value of --map-by.
type mapping int

const (
	bySlot mapping = iota
	byNode
	inSequence
)

var errNoSlots = errors.New("no host has a slot")

func errHostsFull(most, ranks int) error {
	return fmt.Errorf("the hosts take at most %d ranks, not %d", most, ranks)
}

// place assigns the given number of ranks to hosts, and returns the index of each rank's host.
//
// By slot, each host's slots are filled before the next host's. By node, the hosts that have a free
// slot take one rank each in turn. When all slots are taken, placement starts over, until each host
// reaches its MaxSlots. By slot, a host's ranks are consecutive even then, which lets a reduction
// send less between hosts.
func place(hosts []hostfile.Host, ranks int, m mapping) ([]int, error) {
	placed := make([]int, 0, ranks)
	taken := make([]int, len(hosts))
	var usable []int
	for i, h := range hosts {
		if h.Slots > 0 {
			usable = append(usable, i)
		}
	}
	if len(usable) == 0 {
		return nil, errNoSlots
	}
	atLimit := func(i int) bool { return hosts[i].MaxSlots != 0 && taken[i] == hosts[i].MaxSlots }
	for lap := 1; len(placed) < ranks; lap++ {
		usable = slices.DeleteFunc(usable, atLimit)
		if len(usable) == 0 {
			return nil, errHostsFull(len(placed), ranks)
		}
		full := func(i int) bool { return taken[i] == lap*hosts[i].Slots || atLimit(i) || len(placed) == ranks }
		for open := slices.Clone(usable); len(open) > 0; open = slices.DeleteFunc(open, full) {
			for _, i := range open {
				for more := true; more && !full(i); more = m == bySlot {
					placed = append(placed, i)
					taken[i]++
				}
			}
		}
	}
	if m == bySlot {
		slices.Sort(placed)
	}
	return placed, nil
}

// placeInSequence is like place, but fills the slots of each entry in the order of the list, as Hydra
// does, and starts over after the last. A host's ranks need not be consecutive.
func placeInSequence(hosts, entries []hostfile.Host, ranks int) ([]int, error) {
	index := make(map[string]int)
	for i, h := range hosts {
		index[strings.ToLower(h.Name)] = i
	}
	entries = slices.DeleteFunc(slices.Clone(entries), func(e hostfile.Host) bool { return e.Slots == 0 })
	if len(entries) == 0 {
		return nil, errNoSlots
	}
	placed := make([]int, 0, ranks)
	taken := make([]int, len(hosts))
	atLimit := func(i int) bool { return hosts[i].MaxSlots != 0 && taken[i] == hosts[i].MaxSlots }
	for len(placed) < ranks {
		entries = slices.DeleteFunc(entries, func(e hostfile.Host) bool { return atLimit(index[strings.ToLower(e.Name)]) })
		if len(entries) == 0 {
			return nil, errHostsFull(len(placed), ranks)
		}
		for _, e := range entries {
			i := index[strings.ToLower(e.Name)]
			for n := 0; n < e.Slots && len(placed) < ranks && !atLimit(i); n++ {
				placed = append(placed, i)
				taken[i]++
			}
		}
	}
	return placed, nil
}

// limitPerHost returns a copy of hosts in which each takes exactly n ranks. Hosts with no slots
// stay unused.
func limitPerHost(hosts []hostfile.Host, n int) ([]hostfile.Host, error) {
	hosts = slices.Clone(hosts)
	for i := range hosts {
		switch h := &hosts[i]; {
		case h.MaxSlots != 0 && h.MaxSlots < n:
			return nil, fmt.Errorf("host %s takes at most %d ranks, not %d", h.Name, h.MaxSlots, n)
		case h.Slots > 0:
			h.Slots, h.MaxSlots = n, n
		}
	}
	return hosts, nil
}

func countSlots(hosts []hostfile.Host) (n int) {
	for _, h := range hosts {
		n += h.Slots
	}
	return n
}
