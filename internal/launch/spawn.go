package launch

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
)

// A spawner starts ranks. It uses ForkExec because os.Process would hold a
// fourth descriptor for each.
type spawner struct {
	ranks    []rankSpec
	resolved []resolvedProgram // by program
	stdin    *os.File          // rank 0's
	null     *os.File
	threads  int     // each rank's share of the CPUs
	shares   [][]int // each rank's CPUs, or nil when unbound

	open    func(kind streamKind, rank int) destination
	streams []*pipeCopier
}

// newSpawner prepares for the ranks of this host, whose output is to go where open says.
func newSpawner(a *assignment, resolved []resolvedProgram, stdin *os.File, open func(streamKind, int) destination) (*spawner, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	s := &spawner{ranks: a.Seats, resolved: resolved, stdin: stdin, null: null, open: open}
	// Go's default already accounts for affinity and the cgroup's quota.
	s.threads = max(runtime.GOMAXPROCS(0)/len(a.Seats), 1)
	if a.BindCores {
		cores, err := allowedCores()
		if err != nil {
			return nil, fmt.Errorf("cannot bind ranks to cores: %w", err)
		}
		s.shares = shareCores(cores, len(a.Seats))
	}
	return s, nil
}

// start starts a local rank as the leader of a new process group. It must be
// called from a locked thread that outlasts the rank.
func (s *spawner) start(local int) (pid int, err error) {
	rank, c := s.ranks[local].Rank, &s.resolved[s.ranks[local].Program]
	if c.err != nil {
		return 0, c.err
	}
	stdout, err := s.pipe(streamStdout, rank)
	if err != nil {
		return 0, err
	}
	defer stdout.Close()
	stderr, err := s.pipe(streamStderr, rank)
	if err != nil {
		return 0, err
	}
	defer stderr.Close()
	stdin := s.null
	if rank == 0 {
		stdin = s.stdin
	}
	if s.shares != nil {
		// The child inherits this thread's mask, so it is bound before exec.
		restore, err := bindThread(s.shares[local])
		if err != nil {
			return 0, fmt.Errorf("binding to CPUs %v: %w", s.shares[local], err)
		}
		defer restore()
	}
	pid, err = syscall.ForkExec(c.path, c.argv, &syscall.ProcAttr{
		Dir:   c.dir,
		Env:   s.environ(c, local),
		Files: []uintptr{stdin.Fd(), stdout.Fd(), stderr.Fd()},
		Sys:   rankAttributes(),
	})
	if err != nil {
		return 0, c.startError(err)
	}
	return pid, nil
}

// pipe creates the pipe for one output stream of a rank, and starts copying from it. It returns the
// rank's end, for the caller to close.
func (s *spawner) pipe(kind streamKind, rank int) (*os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	st := &pipeCopier{pipe: r, prompts: rank == 0, to: s.open(kind, rank)}
	s.streams = append(s.streams, st)
	go st.copy()
	return w, nil
}

// stopStreams makes the copiers deliver what is left in the pipes and finish, even if some process
// still holds a pipe open.
func (s *spawner) stopStreams() {
	for _, st := range s.streams {
		st.stop()
	}
}

func (s *spawner) environ(c *resolvedProgram, local int) []string {
	own := with(s.ranks[local].Identity, "GOMPI_LOCAL_RANK="+strconv.Itoa(local))
	if lookup(c.env, "GOMAXPROCS") == "" {
		threads := s.threads
		if s.shares != nil {
			threads = min(threads, len(s.shares[local]))
		}
		own = append(own, "GOMAXPROCS="+strconv.Itoa(threads))
	}
	return with(c.env, own...)
}
