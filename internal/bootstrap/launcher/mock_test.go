package launcher_test

import (
	"bufio"
	"context"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// mock gives a rank the variables of an engine.
type mock func(rank int) string

// engines makes a mock of each engine, for ranks on the given number of hosts.
var engines = map[string]func(t *testing.T, size, hosts int) mock{
	"pmi": func(t *testing.T, size, hosts int) mock {
		fds := servePMI(t, size).fds
		return func(rank int) string {
			return fmt.Sprintf("PMI_FD=%d PMI_RANK=%d PMI_SIZE=%d MPI_LOCALNRANKS=%d", fds[rank], rank, size, size/hosts)
		}
	},
	"slurm": func(_ *testing.T, size, hosts int) mock {
		return numbered("SLURM_PROCID", "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=%d SLURM_STEP_NUM_NODES=%d", size, hosts)
	},
	"openmpi": func(_ *testing.T, size, hosts int) mock {
		return numbered("OMPI_COMM_WORLD_RANK", "PMIX_NAMESPACE=a@1 OMPI_COMM_WORLD_SIZE=%d OMPI_COMM_WORLD_LOCAL_SIZE=%d", size, size/hosts)
	},
	"torchrun": func(t *testing.T, size, hosts int) mock {
		return numbered("RANK", "MASTER_ADDR=127.0.0.1 MASTER_PORT=%d WORLD_SIZE=%d LOCAL_WORLD_SIZE=%d", freePort(t)-1, size, size/hosts)
	},
	"env": func(t *testing.T, size, _ int) mock {
		return numbered("GOMPI_RANK", "GOMPI_SIZE=%d GOMPI_ADDR=127.0.0.1:%d", size, freePort(t))
	},
	"kubernetes": func(t *testing.T, size, _ int) mock {
		return numbered("JOB_COMPLETION_INDEX", "GOMPI_SIZE=%d GOMPI_ADDR=localhost:%d", size, freePort(t))
	},
}

func numbered(rankVariable, others string, args ...any) mock {
	return func(rank int) string { return fmt.Sprintf("%s=%d ", rankVariable, rank) + fmt.Sprintf(others, args...) }
}

var portsTried atomic.Int32

// freePort looks below the ports that the system hands out, so that none is taken meanwhile.
func freePort(t *testing.T) int {
	for range 100 {
		port := 22000 + os.Getpid()%40*200 + int(portsTried.Add(1))%1000
		if l, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			l.Close()
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

func secretFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(text+" is long enough for a secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// under describes a job whose ranks are dealt out to hosts that reach each other on loopback.
func under(t *testing.T, variables mock, size, hosts int, adjust func(rank int, cfg *ranktest.Rank)) ranktest.Job {
	config := comm.Config{Interfaces: "127.0.0.1", RendezvousDir: t.TempDir(), SecretFile: secretFile(t, "this")}
	return ranktest.Job{Ranks: size, Config: config, Adjust: func(rank int, cfg *ranktest.Rank) {
		cfg.Identity, cfg.Env, cfg.Machine = bootstrap.Identity{}, launcher.Variables(variables(rank)), fmt.Sprint(rank%hosts)
		if adjust != nil {
			adjust(rank, cfg)
		}
	}}
}

func sums(ctx context.Context, c *comm.Comm) error {
	for _, n := range []int{1, 100_003} {
		x := slices.Repeat([]int{c.Rank() + 1}, n)
		if err := collective.Allreduce(ctx, c, accel.Host(x), accel.Host(x), reduce.Sum); err != nil {
			return err
		}
		if want := c.Size() * (c.Size() + 1) / 2; slices.Min(x) != want || slices.Max(x) != want {
			return fmt.Errorf("got %d to %d, want %d", slices.Min(x), slices.Max(x), want)
		}
	}
	return nil
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, w := range words {
		if err == nil || !strings.Contains(err.Error(), w) {
			t.Errorf("got the error %v, want one that says %q", err, w)
		}
	}
}

// pmiServer is a launcher's side of PMI-1. A put shows only after the barrier, and nothing
// ends a barrier that a rank stays away from.
type pmiServer struct {
	fds []int

	mu             sync.Mutex
	staged, stored map[string]string
	waiting        []*os.File
	finalized      int
}

func servePMI(t *testing.T, size int) *pmiServer {
	s := &pmiServer{staged: map[string]string{}}
	for range size {
		fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err != nil {
			t.Fatal(err)
		}
		s.fds = append(s.fds, fds[0])
		end := os.NewFile(uintptr(fds[1]), "launcher")
		var serving sync.WaitGroup
		serving.Go(func() {
			for lines := bufio.NewScanner(end); lines.Scan(); {
				s.answer(end, size, launcher.Variables(lines.Text()))
			}
		})
		t.Cleanup(func() {
			unix.Close(fds[0])
			serving.Wait()
			end.Close()
		})
	}
	return s
}

func (s *pmiServer) answer(rank *os.File, size int, request bootstrap.Env) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch request("cmd") {
	case "init":
		fmt.Fprintln(rank, "cmd=response_to_init rc=0 pmi_version=1 pmi_subversion=1")
	case "get_maxes":
		fmt.Fprintln(rank, "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=64")
	case "get_my_kvsname":
		fmt.Fprintln(rank, "cmd=my_kvsname rc=0 kvsname=7.0")
	case "put":
		s.staged[request("key")] = request("value")
		fmt.Fprintln(rank, "cmd=put_result rc=0")
	case "get":
		fmt.Fprintln(rank, "cmd=get_result rc=0 value="+s.stored[request("key")])
	case "barrier_in":
		if s.waiting = append(s.waiting, rank); len(s.waiting) == size {
			s.stored = maps.Clone(s.staged)
			for _, w := range s.waiting {
				fmt.Fprintln(w, "cmd=barrier_out")
			}
		}
	case "finalize":
		s.finalized++
		fmt.Fprintln(rank, "cmd=finalize_ack rc=0")
	}
}
