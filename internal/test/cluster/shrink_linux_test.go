package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

// survive reduces for as long as its communicator has more ranks than the variable SURVIVORS says, and shrinks it
// after each failure. It prints its rank and process whenever a communicator has begun to work, and in the end the
// digest of the survivors' sums.
func survive(ctx context.Context, world *comm.Comm) error {
	for c := world; ; {
		sum, err := reduceUntilFewEnough(ctx, world, c)
		if err == nil {
			fmt.Println(world.Rank(), "is rank", c.Rank(), "and has", sum)
			return world.Close()
		}
		if !errors.Is(err, comm.ErrPeerLost) {
			return err
		}
		fmt.Fprintln(os.Stderr, "survived:", err)
		if c, err = c.Shrink(ctx); err != nil {
			return err
		}
	}
}

func reduceUntilFewEnough(ctx context.Context, world, c *comm.Comm) (digest string, err error) {
	if fmt.Sprint(c.Size()) == os.Getenv("SURVIVORS") {
		return digestSums(func(n int) ([]float32, error) {
			x := operand(c.Rank(), n)
			return x, collective.Allreduce(ctx, c, accel.Host(x), accel.Host(x), reduce.Sum)
		})
	}
	for round, end := 0, time.Now().Add(timeout); time.Now().Before(end); round++ {
		x := slices.Repeat([]int{round + c.Rank()}, []int{1, 1000, 100_000}[round%3])
		if err := collective.Allreduce(ctx, c, accel.Host(x), accel.Host(x), reduce.Sum); err != nil {
			return "", err
		}
		if want := c.Size()*round + c.Size()*(c.Size()-1)/2; slices.Min(x) != want || slices.Max(x) != want {
			return "", fmt.Errorf("round %d has sums from %d to %d, want %d", round, slices.Min(x), slices.Max(x), want)
		}
		if round == 0 {
			fmt.Println(world.Rank(), os.Getpid(), c.Size())
		}
	}
	return "", errors.New("no rank has been killed")
}

// awaitWorking returns the process of each world rank, once all have used a communicator of some size.
func (r *run) awaitWorking(size int) map[int]int {
	r.t.Helper()
	pids := map[int]int{}
	for len(pids) < size {
		var rank, pid, of int
		line, _ := r.stdout.ReadString('\n')
		if _, err := fmt.Sscan(line, &rank, &pid, &of); err != nil {
			r.t.Fatalf("the line %q: %v, %v; standard error:\n%s", line, err, r.Wait(), &r.stderr)
		}
		if of == size {
			pids[rank] = pid
		}
	}
	return pids
}

// The job is large enough for its notices and its agreement to go through relays.
func TestSurvivorsOnSeveralHostsShrinkAndGoOn(t *testing.T) {
	const hosts, size = "lsh:7,ls1:8,ls2:7", 22
	for name, c := range map[string]struct {
		waves [][]int
		cause string
	}{
		"ranks of each host, twice": {[][]int{{0, 8, 16}, {1, 21}}, "has exited without Close"},
		// The ranks that watch one die with it, so it may be unknown whether it has closed.
		"a whole host": {[][]int{{7, 8, 9, 10, 11, 12, 13, 14}}, "has exited"},
	} {
		t.Run(name, func(t *testing.T) {
			inLab(t)
			killed := slices.Concat(c.waves...)
			r := start(t, gompirun, "--keep-going", "-x", fmt.Sprint("SURVIVORS=", size-len(killed)), "-H", hosts, self, "rank", "survive")
			left := size
			for _, wave := range c.waves {
				pids := r.awaitWorking(left)
				for _, rank := range wave {
					must(0, syscall.Kill(pids[rank], syscall.SIGKILL))
				}
				left -= len(wave)
			}
			lines := strings.Split(r.ends(128+9, "the others go on", c.cause, "peer lost"), "\n")
			member, digest := 0, rightDigest(left)
			for rank := range size {
				if slices.Contains(killed, rank) {
					continue
				}
				if want := fmt.Sprint(rank, " is rank ", member, " and has ", digest); !slices.Contains(lines, want) {
					t.Errorf("no line says %q:\n%s\nstandard error:\n%s", want, strings.Join(lines, "\n"), &r.stderr)
				}
				member++
			}
		})
	}
}
