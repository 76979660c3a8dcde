package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/gompirun/gompi/internal/sys/numa"
)

func TestGroupByCore(t *testing.T) {
	sysfs := t.TempDir()
	for cpu := range 8 { // two sockets numbered alternately, two threads a core
		dir := filepath.Join(sysfs, fmt.Sprint("cpu", cpu), "topology")
		if err := os.MkdirAll(dir, 0o700); err != nil {
			t.Fatal(err)
		}
		for name, text := range map[string]string{
			"thread_siblings_list": fmt.Sprintf("%d,%d\n", cpu%4, cpu%4+4),
			"physical_package_id":  fmt.Sprintln(cpu % 2),
		} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	for want, cpus := range map[string][]int{
		"[[0 4] [2 6] [1 5] [3 7]]": {0, 1, 2, 3, 4, 5, 6, 7},
		"[[6] [1 5]]":               {1, 5, 6},
		"[[8] [9]]":                 {8, 9},
	} {
		if got := fmt.Sprint(groupByCore(sysfs, cpus)); got != want {
			t.Errorf("CPUs %v: got %s, want %s", cpus, got, want)
		}
	}
}

// TestBoundRanksStayOnTheirNode asks the kernel which node each CPU of a share is on.
func TestBoundRanksStayOnTheirNode(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	cores, err := allowedCores()
	if err != nil {
		t.Fatal(err)
	}
	nodeOf := func(cpu int) int {
		restore, err := bindThread([]int{cpu})
		if err != nil {
			t.Fatal(err)
		}
		defer restore()
		return numa.Here()
	}
	for ranks := 1; ranks <= min(len(cores)+1, 8); ranks++ {
		checkWithinNodes(t, shareCores(cores, ranks), ranks, nodeOf)
	}
}
