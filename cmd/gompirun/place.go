package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/cmd/gompirun/internal/hostfile"
)

// place assigns the given number of ranks to hosts, and returns the index of each rank's host.
//
// By slot, each host's slots are filled before the next host's. By node, the hosts that have a free
// slot take one rank each in turn. When all slots are taken, placement starts over, until each host
// reaches its MaxSlots. By slot, a host's ranks are consecutive even then, which lets a reduction
// send less between hosts.
func place(hosts []hostfile.Host, ranks int, byNode bool) ([]int, error) {
	placed := make([]int, 0, ranks)
	taken := make([]int, len(hosts))
	var usable []int
	for i, h := range hosts {
		if h.Slots > 0 {
			usable = append(usable, i)
		}
	}
	if len(usable) == 0 {
		return nil, errors.New("no host has a slot")
	}
	atLimit := func(i int) bool { return hosts[i].MaxSlots != 0 && taken[i] == hosts[i].MaxSlots }
	for lap := 1; len(placed) < ranks; lap++ {
		usable = slices.DeleteFunc(usable, atLimit)
		if len(usable) == 0 {
			return nil, fmt.Errorf("the hosts take at most %d ranks, not %d", len(placed), ranks)
		}
		full := func(i int) bool { return taken[i] == lap*hosts[i].Slots || atLimit(i) || len(placed) == ranks }
		for open := slices.Clone(usable); len(open) > 0; open = slices.DeleteFunc(open, full) {
			for _, i := range open {
				for more := true; more && !full(i); more = !byNode {
					placed = append(placed, i)
					taken[i]++
				}
			}
		}
	}
	if !byNode {
		slices.Sort(placed)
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
