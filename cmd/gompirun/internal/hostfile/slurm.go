package hostfile

import (
	"fmt"
	"strings"
)

// ParseSlurm reads an allocation: its nodes as in SLURM_JOB_NODELIST, "n[01-03]", and
// their numbers of tasks as in SLURM_TASKS_PER_NODE, "4(x2),1".
func ParseSlurm(nodes, tasks string) ([]Host, error) {
	hosts, err := ParseList(nodes)
	if err != nil {
		return nil, err
	}
	mismatch := fmt.Errorf("the task counts %s are not those of %d nodes", quote(tasks), len(hosts))
	rest := hosts
	for run := range strings.SplitSeq(tasks, ",") {
		count, times, repeats := strings.Cut(run, "(x")
		times, closed := strings.CutSuffix(times, ")")
		if !repeats {
			times = "1"
		}
		slots, errSlots := number("", count, 0, maxSlots)
		n, errTimes := number("", times, 1, len(rest))
		if errSlots != nil || errTimes != nil || repeats != closed {
			return nil, mismatch
		}
		for i := range n {
			rest[i].Slots = slots
		}
		rest = rest[n:]
	}
	if len(rest) > 0 {
		return nil, mismatch
	}
	return hosts, nil
}
