package launch

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gompirun/gompi/internal/bootstrap"
)

const (
	filesPerRank = 3  // standard output, standard error and the hub connection
	filesSpare   = 32 // our own, and those of a rank being started
)

// A spawner starts ranks. It uses ForkExec because os.Process would hold a
// fourth descriptor for each.
type spawner struct {
	argv    []string
	path    string // of the program, once found
	env     []string
	null    *os.File
	threads int     // each rank's GOMAXPROCS, or 0 to leave the user's
	shares  [][]int // each rank's CPUs, or nil when unbound
}

func newSpawner(job Job) (*spawner, error) {
	if len(job.Argv) == 0 {
		return nil, errors.New("no program to run")
	}
	var files syscall.Rlimit
	need := uint64(job.Ranks*filesPerRank + filesSpare)
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur < need {
		return nil, fmt.Errorf("%d ranks need %d open files, but the limit is %d: raise it with ulimit -n", job.Ranks, need, files.Cur)
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	s := &spawner{argv: job.Argv, env: os.Environ(), null: null}
	if os.Getenv("GOMAXPROCS") == "" {
		// Go's default already accounts for affinity and the cgroup's quota.
		s.threads = max(runtime.GOMAXPROCS(0)/job.Ranks, 1)
	}
	if job.BindCores {
		cores, err := allowedCores()
		if err != nil {
			return nil, fmt.Errorf("cannot bind ranks to cores: %w", err)
		}
		s.shares = shareCores(cores, job.Ranks)
	}
	return s, nil
}

// start starts a rank as the leader of a new process group, with its output
// going to out. It must be called from a locked thread that never exits.
func (s *spawner) start(id bootstrap.Identity, out *output) (pid int, err error) {
	if s.path == "" {
		if s.path, err = findProgram(s.argv[0]); err != nil {
			return 0, err
		}
	}
	stdout, err := out.pipe(id.Rank, out.stdout)
	if err != nil {
		return 0, err
	}
	defer stdout.Close()
	stderr, err := out.pipe(id.Rank, out.stderr)
	if err != nil {
		return 0, err
	}
	defer stderr.Close()
	stdin := s.null.Fd()
	if id.Rank == 0 {
		stdin = uintptr(syscall.Stdin)
	}
	if s.shares != nil {
		// The child inherits this thread's mask, so it is bound before exec.
		restore, err := bindThread(s.shares[id.Rank])
		if err != nil {
			return 0, fmt.Errorf("binding to CPUs %v: %w", s.shares[id.Rank], err)
		}
		defer restore()
	}
	pid, err = syscall.ForkExec(s.path, s.argv, &syscall.ProcAttr{
		Env:   s.environ(id),
		Files: []uintptr{stdin, stdout.Fd(), stderr.Fd()},
		Sys:   rankAttributes(),
	})
	if err != nil {
		return 0, explainExec(s.path, err)
	}
	return pid, nil
}

// environ returns our environment with the rank's variables replacing any of
// the same name.
func (s *spawner) environ(id bootstrap.Identity) []string {
	own := append(id.Environ(), "GOMPI_LOCAL_RANK="+strconv.Itoa(id.Rank))
	if threads := s.threads; threads > 0 {
		if s.shares != nil {
			threads = min(threads, len(s.shares[id.Rank]))
		}
		own = append(own, "GOMAXPROCS="+strconv.Itoa(threads))
	}
	inherited := slices.DeleteFunc(slices.Clone(s.env), func(old string) bool {
		return slices.ContainsFunc(own, func(v string) bool {
			return strings.HasPrefix(old, v[:strings.IndexByte(v, '=')+1])
		})
	})
	return append(inherited, own...)
}
