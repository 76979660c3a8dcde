package launcher_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// deadline is long enough for the ranks that do come, also on a busy machine.
const deadline = 2 * time.Second

func stayAway(cfg *ranktest.Rank) { cfg.Log = "a setting that fails before the rank joins" }

func TestEveryEngine(t *testing.T) {
	for name, mock := range engines {
		for _, shape := range [][2]int{{1, 1}, {4, 1}, {5, 2}} {
			size, hosts := shape[0], shape[1]
			t.Run(fmt.Sprintf("%s/%d on %d", name, size, hosts), func(t *testing.T) {
				var log strings.Builder
				logger := slog.New(slog.NewTextHandler(&log, nil))
				j := under(t, mock(t, size, hosts), size, hosts, func(rank int, cfg *ranktest.Rank) {
					cfg.Logger = logger
					if rank == 0 {
						time.Sleep(5 * time.Millisecond) // the others have to wait for it
					}
				})
				j.Run(t, func(ctx context.Context, c *comm.Comm) error {
					if c.Size() != size || c.LocalRank() != c.Rank()/hosts {
						return fmt.Errorf("%d ranks, and the local rank %d", c.Size(), c.LocalRank())
					}
					return sums(ctx, c)
				})
				if want := "engine=" + strings.Replace(name, "kubernetes", "env", 1); strings.Count(log.String(), want) != size {
					t.Errorf("the log lacks %s: %s", want, &log)
				}
				if beyond := strings.Contains(log.String(), "listening for other hosts"); beyond != (hosts > 1) {
					t.Errorf("on %d hosts, ranks listened for others: %t", hosts, beyond)
				}
				if left, err := os.ReadDir(j.Config.RendezvousDir); len(left) > 0 || err != nil {
					t.Errorf("files are left: %v, %v", left, err)
				}
			})
		}
	}
}

func TestOtherLaunchersJoinThroughTheFile(t *testing.T) {
	for name, variables := range map[string]mock{
		"prterun": numbered("PMIX_RANK", "PRTE_LAUNCHED=1 PMIX_NAMESPACE=a@1 GOMPI_SIZE=3"),
		"Flux":    numbered("FLUX_TASK_RANK", "FLUX_JOB_ID=f2 FLUX_JOB_SIZE=3 FLUX_JOB_NNODES=2"),
	} {
		t.Run(name, func(t *testing.T) {
			under(t, variables, 3, 2, nil).Run(t, func(ctx context.Context, c *comm.Comm) error {
				if c.Size() != 3 {
					return fmt.Errorf("the job has %d ranks", c.Size())
				}
				return sums(ctx, c)
			})
		})
	}
}

func TestALauncherThatNamesNoJobNeedsAnAddress(t *testing.T) {
	const variables = "PMI_SIZE=2 "
	for _, err := range under(t, numbered("PMI_RANK", variables), 2, 2, nil).Errors(t, sums) {
		wantError(t, err, "set GOMPI_ADDR to the host of rank 0")
	}
	under(t, numbered("PMI_RANK", variables+"GOMPI_ADDR=127.0.0.1:%d", freePort(t)), 2, 2, nil).Run(t, sums)
}

func TestRecordsGoDownATree(t *testing.T) {
	under(t, engines["slurm"](t, 40, 2), 40, 2, nil).Run(t, sums)
}

// atOnce runs jobs side by side, since each waits for a deadline.
func atOnce(t *testing.T, jobs map[string]ranktest.Job, check func(name string, errs []error)) {
	var running sync.WaitGroup
	for name, j := range jobs {
		j.Config.InitTimeout = deadline
		running.Go(func() { check(name, j.Errors(t, sums)) })
	}
	running.Wait()
}

func TestInitNamesTheRanksThatNeverCame(t *testing.T) {
	t.Parallel()
	jobs := map[string]ranktest.Job{}
	for name, mock := range engines {
		for _, absent := range []string{"ranks 2, 4", "rank 0"} {
			jobs[name+": "+absent] = under(t, mock(t, 5, 2), 5, 2, func(rank int, cfg *ranktest.Rank) {
				if strings.Contains(absent, fmt.Sprint(rank)) {
					stayAway(cfg)
				}
			})
		}
	}
	atOnce(t, jobs, func(name string, errs []error) {
		_, absent, _ := strings.Cut(name, ": ")
		for rank, err := range errs {
			if !strings.Contains(absent, fmt.Sprint(rank)) && (!errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), absent+" never came")) {
				t.Errorf("%s: rank %d got %v", name, rank, err)
			}
		}
	})
}

// lateTimer is a context that has not ended yet although its deadline has passed, as on a busy machine.
type lateTimer struct {
	context.Context
	deadline time.Time
}

func (c lateTimer) Deadline() (time.Time, bool) { return c.deadline, true }

func TestRankZeroIsNamedIfTheDeadlinePassesDuringADial(t *testing.T) {
	t.Setenv("GOMPI_RANK", "1")
	t.Setenv("GOMPI_SIZE", "2")
	t.Setenv("GOMPI_ADDR", fmt.Sprint("127.0.0.1:", freePort(t)))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := comm.Init(lateTimer{ctx, time.Now()}, comm.Config{SecretFile: secretFile(t, "this")})
	if err := ranktest.Says(err, context.DeadlineExceeded, "rank 0 never came"); err != nil {
		t.Error(err)
	}
}

func TestUnderGompirunALateRankIsLoggedOnceAndThenNamed(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	j := ranktest.Job{Ranks: 3, Config: comm.Config{InitTimeout: deadline, Stall: deadline / 2}, Adjust: func(rank int, cfg *ranktest.Rank) {
		cfg.Logger = logger
		if rank == 1 {
			time.Sleep(deadline + deadline/2)
		}
	}}
	for _, err := range j.Errors(t, sums) {
		wantError(t, err, "rank 1 never came")
	}
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "Init is waiting for rank 1") {
		t.Errorf("the log is %q", text)
	}
}

func TestHostsThatCannotShareASecretAreToldTheFix(t *testing.T) {
	t.Parallel()
	apart := func(_ int, cfg *ranktest.Rank) { cfg.RendezvousDir = filepath.Join(cfg.RendezvousDir, cfg.Machine) }
	atOnce(t, map[string]ranktest.Job{
		"separate directories": under(t, engines["slurm"](t, 2, 2), 2, 2, apart),
		"no home":              under(t, engines["openmpi"](t, 2, 2), 2, 2, func(_ int, cfg *ranktest.Rank) { cfg.RendezvousDir = "" }),
		"no secret":            under(t, engines["env"](t, 2, 2), 2, 2, func(_ int, cfg *ranktest.Rank) { cfg.SecretFile = "" }),
		"no address":           under(t, numbered("GOMPI_RANK", "GOMPI_SIZE=2"), 2, 2, nil),
	}, func(name string, errs []error) {
		for _, err := range errs {
			wantError(t, fmt.Errorf("%s: %w", name, err), "set GOMPI_SECRET_FILE to a file with the same contents on every host")
		}
	})
	under(t, engines["pmi"](t, 2, 2), 2, 2, apart).Run(t, sums)
}

func TestARankWithAnotherSecretIsToldAndTheOthersNameIt(t *testing.T) {
	t.Parallel()
	other := secretFile(t, "that")
	j := under(t, engines["env"](t, 2, 2), 2, 2, func(rank int, cfg *ranktest.Rank) {
		if rank == 1 {
			cfg.SecretFile = other
		}
	})
	j.Config.InitTimeout = deadline
	errs := j.Errors(t, sums)
	wantError(t, errs[0], "rank 1 never came")
	if !errors.Is(errs[1], netauth.ErrWrongSecret) {
		t.Errorf("got %v", errs[1])
	}
}

func TestAFileThatACrashLeftIsReplaced(t *testing.T) {
	variables := engines["slurm"](t, 3, 1)
	first := under(t, variables, 3, 1, nil)
	var path string
	var contents []byte
	first.Adjust = under(t, variables, 3, 1, func(rank int, cfg *ranktest.Rank) {
		for rank == 2 && len(contents) == 0 {
			if found, _ := filepath.Glob(filepath.Join(cfg.RendezvousDir, "slurm-*")); len(found) > 0 {
				path = found[0]
				contents, _ = os.ReadFile(path)
			}
			time.Sleep(time.Millisecond)
		}
	}).Adjust
	first.Run(t, sums)
	if err := os.WriteFile(path, contents, 0o600); err != nil {
		t.Fatal(err)
	}
	second := under(t, variables, 3, 1, func(rank int, _ *ranktest.Rank) {
		if rank == 0 {
			time.Sleep(30 * time.Millisecond)
		}
	})
	second.Config = first.Config
	second.Run(t, sums)
}

func TestPMIIsFinalizedByTheEndOfInit(t *testing.T) {
	server := servePMI(t, 3)
	variables := func(rank int) string { return fmt.Sprintf("PMI_FD=%d PMI_RANK=%d PMI_SIZE=3", server.fds[rank], rank) }
	under(t, variables, 3, 1, nil).Run(t, func(ctx context.Context, c *comm.Comm) error {
		err := sums(ctx, c)
		server.mu.Lock()
		defer server.mu.Unlock()
		if server.finalized != 3 {
			return fmt.Errorf("%d ranks have finalized", server.finalized)
		}
		return err
	})
}

// inProcesses is under for ranktest's Outcomes, whose processes must share a directory.
func inProcesses(t *testing.T, size int, body ranktest.Body) []ranktest.Outcome {
	j := under(t, engines["slurm"](t, size, 2), size, 2, nil)
	dir := j.Config.RendezvousDir
	if os.Getenv("GOMPI_RENDEZVOUS_DIR") != "" {
		os.RemoveAll(filepath.Dir(dir)) // this process will exit without cleaning up
	}
	j.Config.RendezvousDir, j.Config.SecretFile, j.Config.TLS = "", "", true
	return j.Outcomes(t, body, "GOMPI_RENDEZVOUS_DIR="+dir)
}

func TestAbortEndsAllRanksAfterRankZeroHasGone(t *testing.T) {
	outcomes := inProcesses(t, 5, func(ctx context.Context, c *comm.Comm) error {
		switch c.Rank() {
		case 0:
			if err := os.Symlink(strconv.Itoa(os.Getpid()), filepath.Join(os.Getenv("GOMPI_RENDEZVOUS_DIR"), "gone")); err != nil {
				return err
			}
			os.Exit(0)
		case 3:
			for path := filepath.Join(os.Getenv("GOMPI_RENDEZVOUS_DIR"), "gone"); ; time.Sleep(time.Millisecond) {
				if pid, err := os.Readlink(path); err == nil && exited(pid) {
					break
				}
			}
			c.Abort(6)
		}
		<-ctx.Done()
		return ctx.Err()
	})
	for rank, o := range outcomes {
		if want := min(rank, 1) * 6; o.Status != want {
			t.Errorf("rank %d ended with %d, want %d: %s", rank, o.Status, want, o.Output)
		}
	}
}

func exited(pid string) bool {
	n, _ := strconv.Atoi(pid)
	return syscall.Kill(n, 0) != nil
}
