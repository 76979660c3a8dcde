// Package ranktest runs the ranks of a job for tests, as goroutines or as processes.
//
// Each job has a hub of its own, so tests may run in parallel. Every rank owns its buffers.
package ranktest

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// timeout turns a hang into a failure that says where each rank was.
const timeout = 3 * time.Minute

// Body is what one rank does.
type Body func(ctx context.Context, c *comm.Comm) error

// Job describes a job.
type Job struct {
	Ranks  int
	Config comm.Config
	// Network is what the ranks take for the cost of messages between hosts, which they do not measure. If it is
	// zero, Latency is 2 µs, Message is 6 µs, and Byte is 300 ps.
	Network topology.Network
	// Adjust, if not nil, changes the configuration and the surroundings of one rank.
	Adjust func(rank int, r *Rank)
}

// Run runs body on each of some ranks, and fails the test for each that returns an error.
func Run(t testing.TB, ranks int, cfg comm.Config, body Body) {
	t.Helper()
	Job{Ranks: ranks, Config: cfg}.Run(t, body)
}

// Run runs body on each rank, and fails the test for each that returns an error.
func (j Job) Run(t testing.TB, body Body) {
	t.Helper()
	for rank, err := range j.Errors(t, body) {
		if err != nil {
			t.Errorf("rank %d of %d: %v", rank, j.Ranks, err)
		}
	}
}

// Errors runs body on each rank between Init and Close, and returns each rank's error.
func (j Job) Errors(t testing.TB, body Body) []error {
	t.Helper()
	hub, err := bootstrap.NewHub(j.Ranks)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	errs := make([]error, j.Ranks)
	var ranks sync.WaitGroup
	for rank := range errs {
		ranks.Go(func() {
			errs[rank] = j.rank(hub.Identity(rank), body)
			hub.Exited(rank)
		})
	}
	ranks.Wait()
	return errs
}

func (j Job) rank(id bootstrap.Identity, body Body) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	r := Rank{Config: j.Config, Identity: id}
	if j.Adjust != nil {
		j.Adjust(id.Rank, &r)
	}
	c, err := communicator.Init(ctx, job.Config(r.Config), platform{job.OS(), r, j.Network}, r.sizes())
	if err != nil {
		return fmt.Errorf("init: %w", err)
	}
	err = body(ctx, opaque.Wrap[comm.Comm](c))
	closeErr := c.Close()
	if err == nil {
		err = closeErr
	}
	return err
}
