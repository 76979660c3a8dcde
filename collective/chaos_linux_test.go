package collective_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/internal/test/seed"
	"github.com/gompirun/gompi/transport/tcp"
)

// scenario is what the ranks are doing when a mishap happens to one of them.
type scenario struct {
	name string
	run  func(r *chaosRank, ctx context.Context, world *comm.Comm) error
	// window is the time after its start within which the mishap happens.
	window time.Duration
}

func (s scenario) String() string { return s.name }

var scenarios = []scenario{
	{"collectives", (*chaosRank).amidCollectives, 20 * time.Millisecond},
	{"splits", (*chaosRank).amidSplits, 10 * time.Millisecond},
	{"shrinks", (*chaosRank).amidShrinks, 5 * time.Millisecond},
	{"close", (*chaosRank).amidClose, 5 * time.Millisecond},
	{"messages", (*chaosRank).amidMessages, 60 * time.Millisecond},
}

// chaos is one round: a job, and what happens to one of its ranks.
type chaos struct {
	scenario  scenario
	mishap    mishap
	seed      uint64
	hosts     string
	transport string
	device    bool
	striped   bool // links spread their large transfers over several sockets
	victim    int
}

func newChaos(round int, seed uint64) chaos {
	random, mishaps := rand.New(rand.NewPCG(seed, 99)), []mishap{kill, cancel, disconnect, kill, stop, cancel, kill, cutStripe}
	c := chaos{
		scenario: scenarios[round%len(scenarios)], mishap: mishaps[round%len(mishaps)],
		seed: seed, hosts: []string{"aa", "aaa", "aaaa", "aaaaa", "aabb", "ababc"}[random.IntN(6)],
		transport: []string{"auto", "auto", "tcp"}[random.IntN(3)], device: random.IntN(3) == 0,
	}
	c.victim = random.IntN(len(c.hosts))
	c.striped = random.IntN(3) == 0
	if c.mishap == cutStripe {
		c.transport, c.striped = "tcp", true
	}
	return c
}

// TestChaos runs as many rounds as GOMPI_TEST_CHAOS says. Any 40 in a row have each mishap in each scenario,
// and every third has a fresh seed.
func TestChaos(t *testing.T) {
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("GOMPI_TEST_CHAOS"), strconv.Itoa(scaled(40))))
	if err != nil {
		t.Fatal("GOMPI_TEST_CHAOS:", err)
	}
	for round := range rounds {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			from := uint64(round)
			if round%3 == 2 {
				from += seed.Fresh(t)
			}
			newChaos(round, from).run(t)
		})
	}
	var status unix.WaitStatus
	if pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil); !errors.Is(err, unix.ECHILD) {
		t.Errorf("a process is left: %d, %v", pid, err)
	}
}

func (c chaos) run(t *testing.T) {
	job := ranktest.Job{Ranks: len(c.hosts), Config: comm.Config{Transport: c.transport}, Adjust: placed(c.hosts, 0)}
	if c.striped {
		job.Config.Links = tcp.New(tcp.Options{Sockets: 3})
	}
	outcomes, all := job.Outcomes(t, c.rank), ""
	t.Logf("%s amid %s: %d ranks on the hosts %s, transport %s, striped %t, device %t, victim %d",
		c.mishap, c.scenario, job.Ranks, c.hosts, c.transport, c.striped, c.device, c.victim)
	for rank, o := range outcomes {
		if killed := c.mishap == kill && rank == c.victim; killed && o.Status != -1 || !killed && o.Status != 0 {
			t.Errorf("rank %d ended with status %d:\n%s", rank, o.Status, o.Output)
		}
		all += o.Output
	}
	if strings.Contains(all, deliveryPromised) && strings.Contains(all, deliveryFailed) {
		t.Errorf("Close has lost messages without an error:\n%s", all)
	}
}

// chaosRank is one rank's process in a round.
type chaosRank struct {
	chaos
	worldRank int
	common    *rand.Rand // gives the same numbers on all ranks
	program   program
	toStop    *os.Process // the victim, on the rank that stops it
}

// hangAfter is when a rank prints its goroutines and exits. A context would not end a hang in Close.
const hangAfter = time.Minute

func (c chaos) rank(ctx context.Context, world *comm.Comm) (err error) {
	debug.SetTraceback("all")
	time.AfterFunc(hangAfter, func() { panic("the rank hangs") })
	r := &chaosRank{
		chaos: c, worldRank: world.Rank(), common: rand.New(rand.NewPCG(c.seed, 1)),
		program: program{seed: c.seed << 20, steps: 4, maxBytes: 1 << 20, places: ranktest.HostPlaces},
	}
	if c.device {
		if r.program.device, err = emu.Open(0); err != nil {
			return err
		}
		r.program.places = ranktest.AllPlaces
	}
	if err := r.findVictim(ctx, world); err != nil {
		return err
	}
	if err := r.openStripes(ctx, world); err != nil {
		return err
	}
	err = errors.Join(c.scenario.run(r, ctx, world), r.unexplainedInClose(world.Close()))
	if c.device {
		err = errors.Join(err, r.program.device.Close())
	}
	return errors.Join(err, goleak.Find(goleak.IgnoreAnyFunction("testing.(*T).Run")), leftOpen())
}
