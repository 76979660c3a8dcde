package emu

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
)

const (
	maxDevices = 8

	devicesVariable = "GOMPI_EMU_DEVICES"
	defaultDevices  = 4
	queuesVariable  = "GOMPI_EMU_QUEUES"
	maxQueues       = 32 // as on a GPU
	linksVariable   = "GOMPI_EMU_LINKS"
	defaultLinks    = "0-1,2-3,4-5,6-7"
)

// topology says how many devices there are, how many hardware queues each has, and which can reach which.
type topology struct {
	devices, queues int
	linked          [maxDevices][maxDevices]bool
}

// readTopology returns what the environment asks for.
func readTopology() (t topology, err error) {
	if t.devices, err = readCount(devicesVariable, defaultDevices, maxDevices); err != nil {
		return t, err
	}
	if t.queues, err = readCount(queuesVariable, maxQueues, maxQueues); err != nil {
		return t, err
	}
	text := os.Getenv(linksVariable)
	groups := strings.ToLower(strings.TrimSpace(text))
	switch groups {
	case "":
		groups = defaultLinks
	case "all":
		groups = fmt.Sprintf("0-%d", maxDevices-1)
	case "none":
		groups = "0"
	}
	for group := range strings.SplitSeq(groups, ",") {
		members, ok := parseGroup(group)
		if !ok {
			return t, fmt.Errorf("emu: %s is %q: want all, none, or groups of the devices 0 to %d, as in 0-3,4-7,0+4", linksVariable, text, maxDevices-1)
		}
		for _, a := range members {
			for _, b := range members {
				t.linked[a][b] = true
			}
		}
	}
	for index := range maxDevices {
		t.linked[index][index] = true
	}
	return t, nil
}

func readCount(variable string, unset, most int) (int, error) {
	text := strings.TrimSpace(os.Getenv(variable))
	if text == "" {
		return unset, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("emu: %s is %q: want a number from 1 to %d", variable, text, most)
	}
	return n, nil
}

// parseGroup reads indexes and ranges of them, with + between.
func parseGroup(group string) (members []int, ok bool) {
	for item := range strings.SplitSeq(group, "+") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(to))
		if firstErr != nil || lastErr != nil || first > last || last >= maxDevices {
			return nil, false
		}
		for index := first; index <= last; index++ {
			members = append(members, index)
		}
	}
	return members, true
}

// traffic counts bytes by the device that they came from, and the one that they went to.
var traffic [maxDevices][maxDevices]atomic.Int64

// Traffic returns how many bytes this process's copies and kernels have moved so far over the link from
// one device to another, whichever of the two ran them. It is 0 for indexes that name no link.
func Traffic(from, to int) int64 {
	if min(from, to) < 0 || max(from, to) >= maxDevices {
		return 0
	}
	return traffic[from][to].Load()
}

// count adds an operand of d's work to the traffic, if it is another device's memory.
func (d *device) count(o operand) {
	switch home := o.allocation.home; {
	case home == d.index || o.allocation.Host != nil:
	case o.write:
		traffic[d.index][home].Add(int64(o.size))
	default:
		traffic[home][d.index].Add(int64(o.size))
	}
}
