package comm_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func needLinux(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
}

func nothing(context.Context, *comm.Comm) error { return nil }

// sumsBy checks that a sum comes out right, and by which transport.
func sumsBy(transport string) ranktest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		for _, n := range []int{512, 513} {
			dst := slices.Repeat([]int{-1}, n)
			if err := collective.Allreduce(ctx, c, accel.Host(dst), accel.Host(slices.Repeat([]int{12}, n)), reduce.Sum); err != nil {
				return err
			}
			if want := 12 * c.Size(); slices.Min(dst) != want || slices.Max(dst) != want || c.LastRoute().Transport != transport {
				return fmt.Errorf("got %d to %d by %v, want %d by %s", slices.Min(dst), slices.Max(dst), c.LastRoute(), want, transport)
			}
		}
		return nil
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Errorf("got the error %v, want one that says %q", err, w)
		}
	}
}

func TestBadSettingsListTheGoodOnes(t *testing.T) {
	_, err := comm.Init(t.Context(), comm.Config{Transport: "udp", Algorithm: "ring"})
	wantError(t, err, `Config.Transport is "udp"`, "auto, shm, tcp", `Config.Algorithm is "ring"`, "doubling")
	for variable, good := range map[string]string{
		"GOMPI_TRANSPORT": "tcp", "GOMPI_OFFLOAD": "device", "GOMPI_SIMD": "avx2", "GOMPI_ALGORITHM": "sliced", "GOMPI_LOG": "debug",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "bad")
			_, err := comm.Init(t.Context(), comm.Config{})
			wantError(t, err, variable+` is "bad"`, good)
		})
	}
}

func TestFieldsComeBeforeVariables(t *testing.T) {
	needLinux(t)
	t.Setenv("GOMPI_TRANSPORT", "TCP")
	ranktest.Run(t, 2, comm.Config{}, sumsBy("tcp"))
	ranktest.Run(t, 2, comm.Config{Transport: "auto"}, sumsBy("shm"))
}

func TestRanksMustAgreeOnJobWideSettings(t *testing.T) {
	differing := ranktest.Job{Ranks: 3, Adjust: func(rank int, cfg *ranktest.Rank) { cfg.Algorithm = []string{"", "", "direct"}[rank] }}
	for _, err := range differing.Errors(t, nothing) {
		wantError(t, err, "GOMPI_ALGORITHM", `rank 2 has "direct", rank 0 has "auto"`)
	}
}

func TestRankThatLeavesBeforeInitIsNamed(t *testing.T) {
	broken := ranktest.Job{Ranks: 3, Adjust: func(rank int, cfg *ranktest.Rank) { cfg.Log = []string{"", "bad", ""}[rank] }}
	for rank, err := range broken.Errors(t, nothing) {
		if rank != 1 && !errors.Is(err, comm.ErrPeerLost) {
			t.Errorf("rank %d: got %v, want ErrPeerLost", rank, err)
		}
	}
}

func TestInitHonoursItsContext(t *testing.T) {
	hub, err := bootstrap.NewHub(2)
	if err != nil {
		t.Fatal(err)
	}
	defer hub.Close()
	for _, pair := range hub.Identity(0).Environ() {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Millisecond)
	defer cancel()
	if _, err := comm.Init(ctx, comm.Config{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestWithoutSharedMemoryRanksUseTCPAndWarnOnce(t *testing.T) {
	needLinux(t)
	for unlucky := range 2 {
		var log bytes.Buffer
		logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
		j := ranktest.Job{Ranks: 3, Adjust: func(rank int, cfg *ranktest.Rank) {
			cfg.Logger = logger
			if rank == unlucky {
				cfg.SegmentErr = errors.New("no space left")
			}
		}}
		j.Run(t, sumsBy("tcp"))
		if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "no space left") {
			t.Errorf("with rank %d failing, the log is %q", unlucky, text)
		}
		j.Config.Transport = "shm"
		for _, err := range j.Errors(t, nothing) {
			wantError(t, err, fmt.Sprintf("rank %d has no shared memory: no space left", unlucky))
		}
	}
}

func TestRanksOnSeveralHosts(t *testing.T) {
	j := ranktest.Job{Ranks: 3, Adjust: func(rank int, cfg *ranktest.Rank) { cfg.Host = []string{"a", "b", "b"}[rank] }}
	j.Run(t, func(ctx context.Context, c *comm.Comm) error {
		if got, want := [2]int{c.LocalRank(), c.LocalSize()}, [][2]int{{0, 1}, {0, 2}, {1, 2}}[c.Rank()]; got != want {
			return fmt.Errorf("local rank and size are %v, want %v", got, want)
		}
		return sumsBy("tcp")(ctx, c)
	})
	j.Config.Transport = "shm"
	wantError(t, j.Errors(t, nothing)[1], "not all on one")
}

func TestAllocOutlivesClose(t *testing.T) {
	for _, transport := range []string{"auto", "tcp"} {
		ranktest.Run(t, 2, comm.Config{Transport: transport}, func(_ context.Context, c *comm.Comm) error {
			for _, n := range []int{-1, 1 << 50} {
				if _, err := comm.Alloc[int64](c, n); err == nil {
					return fmt.Errorf("allocated %d elements", n)
				}
			}
			x, err := comm.Alloc[int64](c, 10_000)
			if err = errors.Join(err, c.Close()); err != nil {
				return err
			}
			x.Elems()[9_999]++
			if slices.Max(x.Elems()) != 1 {
				return errors.New("the memory was not zero")
			}
			if _, err := comm.Alloc[int64](c, 1); !errors.Is(err, comm.ErrClosed) {
				return fmt.Errorf("after Close: %w", err)
			}
			if err := x.Free(); err != nil || !errors.Is(x.Free(), accel.ErrFreed) {
				return fmt.Errorf("freeing twice: %w", err)
			}
			return nil
		})
	}
}

func TestJobsLeaveNoDescriptorOrMapping(t *testing.T) {
	needLinux(t)
	held := func() (descriptors, mappings int) {
		fds, err := os.ReadDir("/proc/self/fd")
		maps, mapsErr := os.ReadFile("/proc/self/maps")
		if err != nil || mapsErr != nil {
			t.Fatal(err, mapsErr)
		}
		return len(fds), bytes.Count(maps, []byte("memfd:gompi"))
	}
	ranktest.Run(t, 3, comm.Config{}, sumsBy("shm"))
	before, _ := held()
	for range 10 {
		ranktest.Run(t, 3, comm.Config{}, sumsBy("shm"))
		ranktest.Run(t, 3, comm.Config{Transport: "tcp"}, sumsBy("tcp"))
	}
	if after, mappings := held(); after > before || mappings > 0 {
		t.Errorf("%d descriptors became %d, and %d mappings are left", before, after, mappings)
	}
}

func TestAbortNeverExitsWithZero(t *testing.T) {
	outcomes := ranktest.Job{Ranks: 2}.Outcomes(t, func(_ context.Context, c *comm.Comm) error {
		c.Abort([]int{7, 256}[c.Rank()])
		return errors.New("Abort returned")
	})
	if want := []ranktest.Outcome{{Status: 7}, {Status: 1}}; !slices.Equal(outcomes, want) {
		t.Errorf("got %v, want %v", outcomes, want)
	}
}
