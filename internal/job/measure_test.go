package job

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/job/netcost"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
)

func TestFewPairsMeasureAndEachSpansTwoMachines(t *testing.T) {
	for _, c := range []struct {
		machines string
		labels   []int // they matter only on one machine
		want     []rankPair
	}{
		{"a", []int{0}, nil},
		{"aaa", []int{0, 0, 0}, nil},
		{"aaa", []int{0, 1, 2}, []rankPair{{0, 1}}},
		{"aaa", []int{0, 0, 2}, []rankPair{{0, 2}}},
		{"aabb", []int{0, 1, 2, 3}, []rankPair{{0, 2}}},
		{"abab", nil, []rankPair{{0, 1}}},
		{"abcde", nil, []rankPair{{0, 2}}},
		{"aabcdef", nil, []rankPair{{0, 4}, {2, 5}, {3, 6}}},
		{"abcdefghijklmnopqrstuvwxyz", nil, []rankPair{{0, 13}, {4, 17}, {8, 21}}},
	} {
		var peers []peerInfo
		for _, machine := range c.machines {
			peers = append(peers, peerInfo{Location: Location{Machine: string(machine)}})
		}
		if got := choosePairs(peers, c.labels); !slices.Equal(got, c.want) {
			t.Errorf("%s with labels %v: got %v, want %v", c.machines, c.labels, got, c.want)
		}
	}
}

// testRank is a Platform that puts a rank on a machine of the test's choice, and keeps what start-up gave it.
type testRank struct {
	Platform
	identity bootstrap.Identity
	machine  string
	fixed    topology.Network
	silent   *netauth.Listener // if not nil, it is advertised in place of the rank's own, until start-up has ended
	leaves   bool              // between Join and Start

	log     bytes.Buffer
	network topology.Network
	err     error
}

func (r *testRank) Place(string) (launcher.Place, error) {
	return launcher.Place{Launcher: settings.Gompirun, Identity: r.identity}, nil
}

func (r *testRank) Logger(string) *slog.Logger { return slog.New(slog.NewTextHandler(&r.log, nil)) }

func (r *testRank) Location() Location {
	return Location{Name: r.machine, Machine: r.machine, Host: r.machine}
}

func (r *testRank) ListenExternal(b netauth.Binding) (*netauth.Listener, error) {
	l, err := b.ListenLoopback()
	if err == nil {
		l.Addrs = []netip.AddrPort{l.Local}
		if r.silent != nil {
			l.Addrs[0] = r.silent.Local
		}
	}
	return l, err
}

func (r *testRank) FixedNetwork() (topology.Network, bool) {
	return r.fixed, r.fixed != topology.Network{}
}

func (r *testRank) run(ctx context.Context, cfg Config) error {
	j, err := Join(ctx, cfg, r, "")
	if err != nil {
		return err
	}
	if !r.leaves {
		err = j.Start(ctx)
	}
	if r.silent != nil {
		r.silent.Close() // or Close would wait for an answer from it
	}
	r.network = j.Topology.Network
	return errors.Join(err, j.Close())
}

// startUp runs the start-up of a job that has a rank for each letter of machines.
func startUp(t *testing.T, machines string, cfg Config, adjust func(rank int, r *testRank)) []*testRank {
	hub, err := bootstrap.NewHub(len(machines))
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	var ranks []*testRank
	var running sync.WaitGroup
	for rank, machine := range machines {
		r := &testRank{Platform: OS(), identity: hub.Identity(rank), machine: string(machine)}
		if adjust != nil {
			adjust(rank, r)
		}
		ranks = append(ranks, r)
		running.Go(func() {
			r.err = r.run(t.Context(), cfg)
			hub.Exited(rank)
		})
	}
	running.Wait()
	return ranks
}

// agreedNetwork returns the figures that all ranks must have, and have logged, and the ranks that logged a failure.
func agreedNetwork(t *testing.T, ranks []*testRank) (n topology.Network, failed []int) {
	t.Helper()
	for rank, r := range ranks {
		if r.err != nil || r.network != ranks[0].network || !strings.Contains(r.log.String(), "MB/s=") {
			t.Errorf("rank %d has %v and the error %v, and rank 0 has %v. Its log:\n%s", rank, r.network, r.err, ranks[0].network, &r.log)
		}
		if strings.Contains(r.log.String(), "could not measure") {
			failed = append(failed, rank)
		}
	}
	return ranks[0].network, failed
}

func TestAllRanksGetTheSameMeasuredFigures(t *testing.T) {
	for machines, cfg := range map[string]Config{"aaa": {Transport: settings.TCP}, "aab": {TLS: true}, "abcdef": {}} {
		ranks := startUp(t, machines, cfg, nil)
		n, failed := agreedNetwork(t, ranks)
		// Only a machine that is too busy to measure in time may give no figures.
		if len(failed) > 0 && strings.Contains(ranks[failed[0]].log.String(), context.DeadlineExceeded.Error()) {
			continue
		}
		if failed != nil || n == netcost.Combine(nil) || min(n.Latency, n.Message, n.Byte) <= 0 {
			t.Errorf("%s: the figures are %v, and ranks %v could not measure", machines, n, failed)
		}
	}
}

func TestFixedFiguresReplaceTheMeasurement(t *testing.T) {
	want := topology.Network{Latency: 1, Message: 2, Byte: 3}
	if n, _ := agreedNetwork(t, startUp(t, "ab", Config{}, func(_ int, r *testRank) { r.fixed = want })); n != want {
		t.Errorf("got %v, want %v", n, want)
	}
}

func TestARankAloneHasNoFigures(t *testing.T) {
	if r := startUp(t, "a", Config{}, nil)[0]; r.err != nil || r.network != (topology.Network{}) {
		t.Errorf("got %v and the error %v", r.network, r.err)
	}
}

func TestAPairThatCannotConnectDoesNotFailStartUp(t *testing.T) {
	silent, err := netauth.Binding{}.ListenLoopback()
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	// The timeout is below maxMeasuring, so the measurement has to leave time for the rest.
	ranks := startUp(t, "ab", Config{InitTimeout: maxMeasuring - time.Millisecond}, func(_ int, r *testRank) { r.silent = silent })
	if n, failed := agreedNetwork(t, ranks); n != netcost.Combine(nil) || !slices.Equal(failed, []int{0}) {
		t.Errorf("the figures are %v, and ranks %v could not measure", n, failed)
	}
}

func TestARankThatLeavesBeforeTheMeasurementFailsStartUp(t *testing.T) {
	for rank, r := range startUp(t, "abc", Config{}, func(rank int, r *testRank) { r.leaves = rank == 1 }) {
		if !r.leaves && (r.err == nil || !strings.Contains(r.err.Error(), "left before start-up was complete")) {
			t.Errorf("rank %d got the error %v", rank, r.err)
		}
	}
}
