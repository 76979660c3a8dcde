// Package ranktest runs the ranks of a job for tests, as goroutines or as processes.
//
// Each job has a hub of its own, so tests may run in parallel. Every rank owns its buffers.
package ranktest

import (
	"context"
	"testing"
	"time"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/inprocess"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/settings"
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
	// Hosts, if not nil, names the host of each rank.
	Hosts []string
	// Network is what the ranks take for the cost of messages between hosts, which they do not measure. If it is
	// zero, it is topology.Loopback.
	Network topology.Network
	// Adjust, if not nil, changes the configuration and the surroundings of one rank.
	Adjust func(rank int, r *Rank)
}

// Run runs body on each of some ranks with commtest, and fails the test for each that returns an error.
func Run(t testing.TB, ranks int, cfg comm.Config, body Body) {
	t.Helper()
	Job{Ranks: ranks, Config: cfg}.Run(t, body)
}

// Run runs body on each rank, and fails the test for each that returns an error. It uses commtest, unless the job needs
// surroundings that commtest does not offer.
func (j Job) Run(t testing.TB, body Body) {
	t.Helper()
	if test, isTest := t.(*testing.T); isTest && j.Adjust == nil && j.Network == (topology.Network{}) {
		commtest.Job{Ranks: j.Ranks, Hosts: j.Hosts, Config: j.Config}.Run(test, func(t *testing.T, c *comm.Comm) {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			if err := body(ctx, c); err != nil {
				t.Fatal(err)
			}
		})
		return
	}
	for rank, err := range j.Errors(t, body) {
		if err != nil {
			t.Errorf("rank %d of %d: %v", rank, j.Ranks, err)
		}
	}
}

// Errors runs body on each rank between Init and Close, and returns each rank's error. That of one does not end the others.
func (j Job) Errors(t testing.TB, body Body) []error {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	ranks := inprocess.Job{Ranks: j.Ranks, Independent: true, Adjust: func(_ int, s *inprocess.Setup) {
		place, _ := s.Platform.Place(settings.Gompirun) // it is known
		*s = j.setup(place.Identity, s.Platform)
	}}
	err := ranks.Run(ctx, func(ctx context.Context, c *communicator.Comm) error { return body(ctx, opaque.Wrap[comm.Comm](c)) })
	if err != nil {
		t.Fatal(err)
	}
	return ranks.Errors()
}

func (j Job) setup(id bootstrap.Identity, base job.Platform) inprocess.Setup {
	r := Rank{Config: j.Config, Identity: id}
	if j.Hosts != nil {
		r.Host = j.Hosts[id.Rank]
	}
	if j.Adjust != nil {
		j.Adjust(id.Rank, &r)
	}
	return inprocess.Setup{Config: job.Config(r.Config), Platform: platform{base, r, j.Network}, Sizes: r.sizes()}
}
