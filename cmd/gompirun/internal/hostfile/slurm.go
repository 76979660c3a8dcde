package hostfile

import (
	"fmt"
	"strings"
)

// ParseSlurm reads an allocation: its nodes as in SLURM_JOB_NODELIST, "n[01-03]", and
// their numbers of tasks as in SLURM_TASKS_PER_NODE, "4(x2),1".
func ParseSlurm(nodes, tasks string) (List, error) {
	l, err := ParseList(nodes)
	if err != nil {
		return List{}, err
	}
	mismatch := fmt.Errorf("the task counts %s are not those of %d nodes", quote(tasks), len(l.Hosts))
	rest := l.Hosts
	for run := range strings.SplitSeq(tasks, ",") {
		count, times, repeats := strings.Cut(run, "(x")
		times, closed := strings.CutSuffix(times, ")")
		if !repeats {
			times = "1"
		}
		slots, errSlots := number("", count, 0, maxSlots)
		n, errTimes := number("", times, 1, len(rest))
		if errSlots != nil || errTimes != nil || repeats != closed {
			return List{}, mismatch
		}
		for i := range n {
			rest[i].Slots = slots
		}
		rest = rest[n:]
	}
	if len(rest) > 0 {
		return List{}, mismatch
	}
	return Merge(l.Hosts)
}
