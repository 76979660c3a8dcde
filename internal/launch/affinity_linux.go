package launch

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// allowedCores returns the CPUs of the calling thread's affinity mask, by core.
func allowedCores() ([]core, error) {
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	var cpus []int
	for cpu, count := 0, mask.Count(); len(cpus) < count; cpu++ {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return groupByCore("/sys/devices/system/cpu", cpus), nil
}

// groupByCore groups CPUs by physical core, keeping each socket's cores
// together. A CPU whose topology is unknown counts as a core.
func groupByCore(sysfs string, cpus []int) []core {
	topology := func(cpu int, name string) string {
		text, _ := os.ReadFile(fmt.Sprintf("%s/cpu%d/topology/%s", sysfs, cpu, name))
		return strings.TrimSpace(string(text))
	}
	var cores []core
	bySiblings := make(map[string]int)
	socket := make(map[int]int)
	for _, cpu := range cpus {
		siblings := topology(cpu, "thread_siblings_list")
		if i, ok := bySiblings[siblings]; ok && siblings != "" {
			cores[i] = append(cores[i], cpu)
			continue
		}
		bySiblings[siblings] = len(cores)
		cores = append(cores, core{cpu})
		socket[cpu], _ = strconv.Atoi(topology(cpu, "physical_package_id"))
	}
	slices.SortStableFunc(cores, func(a, b core) int { return socket[a[0]] - socket[b[0]] })
	return cores
}

// bindThread confines the calling thread, which must be locked, to the CPUs.
func bindThread(cpus []int) (restore func(), err error) {
	var before, mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &before); err != nil {
		return nil, os.NewSyscallError("sched_getaffinity", err)
	}
	for _, cpu := range cpus {
		mask.Set(cpu)
	}
	if err := unix.SchedSetaffinity(0, &mask); err != nil {
		return nil, os.NewSyscallError("sched_setaffinity", err)
	}
	return func() { _ = unix.SchedSetaffinity(0, &before) }, nil
}
