package commtest_test

import (
	"bytes"
	"os"
	"runtime"
	"testing"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/comm/commtest"
)

// holdings is what the process has of the resources that a job takes.
type holdings struct{ descriptors, sharedMappings, heap int }

func holdingsNow(t *testing.T) holdings {
	t.Helper()
	descriptors, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	maps, err := os.ReadFile("/proc/self/maps")
	check(t, err)
	runtime.GC()
	runtime.GC() // the second empties the pools
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return holdings{len(descriptors), bytes.Count(maps, []byte(" rw-s ")), int(memory.HeapAlloc)}
}

func TestAThousandJobsLeaveNothingBehind(t *testing.T) {
	jobs := 1000
	if testing.Short() {
		jobs = 100
	}
	others := goleak.IgnoreCurrent()
	for range 20 { // the runtime and the library make some things once
		commtest.Run(t, 4, barrier)
	}
	before := holdingsNow(t)
	for range jobs {
		commtest.Run(t, 4, barrier)
	}
	goleak.VerifyNone(t, others)
	// The testing package keeps the name of every subtest.
	const heapPerJob = 2 << 10
	after := holdingsNow(t)
	t.Logf("before %+v, after %+v", before, after)
	if after.descriptors > before.descriptors || after.sharedMappings > before.sharedMappings || after.heap > before.heap+jobs*heapPerJob {
		t.Errorf("%d jobs have taken the process from %+v to %+v", jobs, before, after)
	}
}
