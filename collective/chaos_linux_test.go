package collective_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/internal/test/seed"
	"github.com/gompirun/gompi/reduce"
)

type mishap string

const (
	kill       mishap = "kill"
	stop       mishap = "stop"
	disconnect mishap = "disconnect"
)

// chaos is a job that runs random collectives, and what happens to one of its ranks meanwhile.
type chaos struct {
	seed         uint64
	hosts        string
	transport    string
	device       bool
	mishap       mishap
	victim       int
	after, pause time.Duration
}

func newChaos(seed uint64) chaos {
	random := rand.New(rand.NewPCG(seed, 99))
	c := chaos{
		seed: seed, hosts: []string{"aa", "aaa", "aaaa", "aaaaa", "aabb", "ababc"}[random.IntN(6)],
		transport: []string{"auto", "auto", "tcp"}[random.IntN(3)], device: random.IntN(3) == 0,
		mishap: []mishap{kill, kill, stop, disconnect}[random.IntN(4)],
		after:  time.Duration(random.IntN(20_000)) * time.Microsecond, pause: time.Duration(random.IntN(120)) * time.Millisecond,
	}
	c.victim = random.IntN(len(c.hosts))
	return c
}

// TestChaos runs as many rounds as GOMPI_TEST_CHAOS says. Every third has a fresh seed.
func TestChaos(t *testing.T) {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("GOMPI_TEST_CHAOS"), strconv.Itoa(scaled(36))))
	if err != nil {
		t.Fatal("GOMPI_TEST_CHAOS:", err)
	}
	for round := range uint64(rounds) {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			c := newChaos(round)
			if round%3 == 2 {
				c = newChaos(seed.Fresh(t) + round)
			}
			job := ranktest.Job{Ranks: len(c.hosts), Config: comm.Config{Transport: c.transport}, Adjust: placed(c.hosts, 0)}
			for rank, o := range job.Outcomes(t, c.rank) {
				if killed := c.mishap == kill && rank == c.victim; killed && o.Status != -1 || !killed && o.Status != 0 {
					t.Errorf("%+v: rank %d ended with status %d:\n%s", c, rank, o.Status, o.Output)
				}
			}
		})
	}
	var status unix.WaitStatus
	if pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
		t.Errorf("a process is left: %d, %v", pid, err)
	}
}

func (c chaos) rank(ctx context.Context, world *comm.Comm) (err error) {
	p := program{seed: c.seed << 20, steps: 4, maxBytes: 1 << 20, places: ranktest.HostPlaces}
	if c.device {
		if p.device, err = emu.Open(0); err != nil {
			return err
		}
		p.places = ranktest.AllPlaces
	}
	err = c.endure(ctx, world, p)
	err = errors.Join(err, world.Close())
	if p.device != nil {
		err = errors.Join(err, p.device.Close())
	}
	return errors.Join(err, goleak.Find(goleak.IgnoreAnyFunction("testing.(*T).Run")), leftOpen())
}

func (c chaos) endure(ctx context.Context, world *comm.Comm, p program) error {
	pids := make([]int, world.Size())
	err := collective.Allgather(ctx, world, accel.Host(pids), accel.Host([]int{os.Getpid()}))
	if err != nil && c.mishap == stop {
		return err // a signal for process 0 would go to the whole process group
	}
	struck := make(chan struct{})
	go func() {
		defer close(struck)
		time.Sleep(c.after)
		if world.Rank() == (c.victim+1)%world.Size() && c.mishap == stop {
			_ = unix.Kill(pids[c.victim], unix.SIGSTOP) // a rank that is gone shows in its own outcome
			time.Sleep(c.pause)
			_ = unix.Kill(pids[c.victim], unix.SIGCONT)
		} else if world.Rank() == c.victim {
			c.strike()
		}
	}()
	for over := false; err == nil && !over; p.seed++ {
		if err = p.run(ctx, world); err == nil {
			over, err = collective.AllreduceValue(ctx, world, closed(struck), reduce.And)
		}
	}
	<-struck

	cause, _ := errors.AsType[*comm.Error](err)
	switch {
	case c.mishap == stop || c.mishap == disconnect && err == nil:
		return err
	case !errors.Is(err, comm.ErrPeerLost) || errors.Is(err, errDamaged) || c.mishap == kill && cause.Rank != c.victim:
		return fmt.Errorf("want the loss of rank %d, and got: %w", c.victim, err)
	case c.mishap == disconnect:
		return nil
	}
	rest, err := world.Shrink(ctx)
	if err == nil && rest.Size() != world.Size()-1 {
		err = fmt.Errorf("%d ranks are left", rest.Size())
	}
	if err != nil {
		return err
	}
	p.seed = c.seed
	return p.run(ctx, rest)
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// strike does to this process what it can do to itself.
func (c chaos) strike() {
	if c.mishap == kill {
		_ = unix.Kill(os.Getpid(), unix.SIGKILL) // the test checks that it died
	}
	for fd := range descriptors() {
		if _, err := unix.Getpeername(fd); err == nil && c.mishap == disconnect {
			_ = unix.Shutdown(fd, unix.SHUT_RDWR) // it may have closed meanwhile
		}
	}
}

func descriptors() map[int]string {
	all := map[int]string{}
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, e := range entries {
		if fd, err := strconv.Atoi(e.Name()); err == nil {
			all[fd], _ = os.Readlink("/proc/self/fd/" + e.Name())
		}
	}
	return all
}

// leftOpen returns an error if this process still has a socket or shared memory of a job.
func leftOpen() error {
	for fd, target := range descriptors() {
		if fd > 2 && (strings.HasPrefix(target, "socket:") || strings.HasPrefix(target, "/memfd:gompi ")) {
			return fmt.Errorf("descriptor %d, of %s, is left open", fd, target)
		}
	}
	maps, err := os.ReadFile("/proc/self/maps")
	if strings.Contains(string(maps), "/memfd:gompi ") {
		return errors.New("shared memory is left mapped")
	}
	return err
}

// First the rank that launches the kernels dies, then one that does not, and then none.
func TestKillingARankAmidDeviceAllreduces(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		job := ranktest.Job{Ranks: 3, Config: comm.Config{Offload: "device"}}
		for name, pick := range map[string]reduce.Op{"launcher": reduce.MaxLoc, "other": reduce.MinLoc} {
			t.Run(name, func(t *testing.T) {
				killed := 0
				for rank, o := range job.Outcomes(t, ranktest.OnDevice(open, ranktest.First, untilOneIsKilled(pick))) {
					if o.Status == -1 {
						killed++
					} else if o.Status != 0 {
						t.Errorf("rank %d ended with status %d: %s", rank, o.Status, o.Output)
					}
				}
				if killed != 1 {
					t.Errorf("%d ranks were killed", killed)
				}
			})
		}
		t.Run("afterwards", func(t *testing.T) {
			job.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
				_, err := sumOnDevice(ctx, c, d, 1<<20, 1)
				return err
			}))
		})
	})
}

func untilOneIsKilled(pick reduce.Op) func(context.Context, *comm.Comm, *accel.Device) error {
	return func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		x, err := accel.Alloc[int32](d, 4<<20)
		victim := reduce.Loc[int64]{Index: -1}
		for i := 0; err == nil; i++ {
			if err = collective.Allreduce(ctx, c, x, x, reduce.Max); err != nil || i != 10 {
				continue
			}
			victim, err = collective.AllreduceValue(ctx, c, reduce.Loc[int64]{Value: d.Stats().Kernels, Index: int64(c.Rank())}, pick)
			if int(victim.Index) == c.Rank() {
				time.AfterFunc(30*time.Millisecond, chaos{mishap: kill}.strike)
			}
		}
		// The survivor's own device still works.
		return errors.Join(ranktest.Says(err, comm.ErrPeerLost, fmt.Sprint("rank ", victim.Index)), accel.Fill(x, 1), x.Free())
	}
}
