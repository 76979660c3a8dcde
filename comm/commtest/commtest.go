// Package commtest runs the ranks of a parallel program in a plain go test. They are goroutines, as under [comm.Run], so
// -race, -cover, -count and t.Parallel work as in any test. Jobs may run concurrently, and every rank owns its buffers.
//
// docs/your-program.md is a guide.
package commtest

import (
	"context"
	"errors"
	"runtime"
	"runtime/pprof"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/inprocess"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Run is [Job.Run] for n ranks on one host.
func Run(t *testing.T, n int, f func(t *testing.T, c *comm.Comm)) {
	t.Helper()
	Job{Ranks: n}.Run(t, f)
}

// Job describes the ranks of a test.
type Job struct {
	// Ranks is their number, up to 256. It may be 0 if there are Hosts.
	Ranks int
	// Hosts names the host of each rank, if they are not all on one. Ranks of one host share memory, and others use TCP
	// on loopback. No name is looked up.
	Hosts []string
	// Config is that of all ranks. If Stall is set, it is also how long a deadlock lasts before it fails the test.
	Config comm.Config
}

// lastJob numbers the jobs of the process, to tell their goroutines apart.
var lastJob atomic.Int64

// Run calls f for each rank, as the subtests rank0, rank1 and so on, and returns once all are over. A rank that -run
// or -skip leaves out still runs, as a part of t. f must not call t.Parallel. The ranks' logs go to t.
//
// If a rank calls t.Fatal or panics, the calls of the others fail, and name it. If all ranks have waited for each other
// for two seconds, and none of their goroutines is running or sleeping, the test fails with a table of where they are.
// That takes ten times as long if one of those goroutines waits for a channel, or a rank for anything but gompi.
func (j Job) Run(t *testing.T, f func(t *testing.T, c *comm.Comm)) {
	t.Helper()
	if j.Ranks == 0 {
		j.Ranks = len(j.Hosts)
	}
	switch {
	case f == nil:
		t.Fatal("commtest: the function is nil")
	case len(j.Hosts) > 0 && len(j.Hosts) != j.Ranks:
		t.Fatalf("commtest: there are %d ranks and %d hosts: name one host for each rank", j.Ranks, len(j.Hosts))
	}
	r := &run{t: t, f: f, hosts: j.Hosts, label: strconv.FormatInt(lastJob.Add(1), 10), abandoned: make(chan struct{})}
	r.job = inprocess.Job{Ranks: j.Ranks, Config: job.Config(j.Config), Adjust: r.place}
	stopWatching := r.watch(j.Config.Stall)
	err := r.job.Run(pprof.WithLabels(context.Background(), pprof.Labels(jobLabel, r.label)), r.rank)
	stopWatching()
	if err != nil && !errors.Is(err, errFailed) {
		t.Error(err)
	}
}

// Kill ends the calling rank as if its process had died, and does not return. c is any of its communicators. The other
// ranks get [comm.ErrPeerLost] when they need it, and the test does not fail for that alone. The calls of the rank's other
// goroutines, and those that it has deferred, fail with [comm.ErrClosed].
func Kill(c *comm.Comm) {
	opaque.Unwrap(c).Kill()
	runtime.Goexit()
}
