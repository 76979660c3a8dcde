// Command compare times a collective on the emulated hosts of bench/hosts/run: gompi's own choice of algorithm,
// each algorithm forced, and Open MPI. It runs in the root of the repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// collectives are those that both gompibench and the peers' benchmark time.
var collectives = []string{"allreduce", "reduce", "reducescatter", "scan", "exscan", "bcast", "gather", "scatter", "allgather", "alltoall"}

type options struct {
	delay, rate       string
	collective, sizes string
	rounds            int
	batch, time       time.Duration
	timeout           time.Duration
	gompibench        string
	openMPI           string // the folder of its programs, or empty to leave it out
	placements        []string
}

func main() {
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(2)
	}
	if err := compare(o); err != nil {
		fmt.Fprintln(os.Stderr, "compare:", err)
		os.Exit(1)
	}
}

func compare(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, placement := range o.placements {
		j := job{o, placement}
		r, err := measure(j.contenders(), o.rounds, o.time, func(contender string, sizes []int) ([]sample, error) {
			return j.run(ctx, contender, sizes)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", placement, err)
		}
		fmt.Printf("%s of float32 on %s, %s; median µs\n", o.collective, placement, o.links())
		if err := r.print(os.Stdout); err != nil {
			return err
		}
	}
	return nil
}

func parseOptions(args []string) (o options, err error) {
	f := flag.NewFlagSet("compare", flag.ExitOnError)
	f.Usage = func() {
		fmt.Fprintln(f.Output(), "usage: compare [flags] PLACEMENT...\n\nA placement has a letter for each rank, which names its host, such as aabb or abcd.")
		f.PrintDefaults()
	}
	f.StringVar(&o.delay, "delay", "", "the `time` one way between hosts, such as 1ms")
	f.StringVar(&o.rate, "rate", "", "the `rate` of each host's port in each direction, such as 1gbit")
	f.StringVar(&o.collective, "collective", "allreduce", "the `name` of one of "+strings.Join(collectives, ", "))
	f.StringVar(&o.sizes, "sizes", "8:16M:8", "a `list` as in gompibench")
	f.IntVar(&o.rounds, "rounds", 5, "the greatest `number` of rounds")
	f.DurationVar(&o.batch, "batch", 10*time.Millisecond, "about how long each of the 7 batches of a figure takes")
	f.DurationVar(&o.time, "time", 80*time.Second, "for one placement; rounds after the first leave out the largest sizes to keep to it")
	f.DurationVar(&o.timeout, "timeout", 5*time.Minute, "for one run of one library")
	f.StringVar(&o.gompibench, "gompibench", "bin/gompibench", "the `program`")
	withPeer := f.Bool("openmpi", true, "run Open MPI, from $PEERS")
	_ = f.Parse(args) // it exits after an error
	o.placements = f.Args()
	switch {
	case len(o.placements) == 0:
		return o, errors.New("want a placement, such as aabb or abcd: see -h")
	case !slices.Contains(collectives, o.collective):
		return o, fmt.Errorf("-collective wants one of %s", strings.Join(collectives, ", "))
	case o.rounds < 1 || min(o.batch, o.time, o.timeout) <= 0:
		return o, errors.New("-rounds, -batch, -time and -timeout must be above zero")
	}
	for _, p := range o.placements {
		if p == "" || strings.Trim(p, "abcdefghijklmnopqrstuvwxyz") != "" || strings.Trim(p, p[:1]) == "" {
			return o, fmt.Errorf("%q is not a placement on two or more hosts, such as aabb or abcd; flags come first", p)
		}
	}
	needed := [][2]string{{runScript, "start in the root of the repository"}, {o.gompibench, "run make build, or give -gompibench"}}
	if *withPeer {
		peers := os.Getenv("PEERS")
		if peers == "" {
			peers = filepath.Join(os.Getenv("HOME"), ".cache/gompi-peers")
		}
		o.openMPI = filepath.Join(peers, "ompi/bin")
		needed = append(needed, [2]string{filepath.Join(o.openMPI, peerProgram), "run bench/peers/install, or give -openmpi=false"})
	}
	for _, n := range needed {
		if _, err := os.Stat(n[0]); err != nil {
			return o, fmt.Errorf("%w: %s", err, n[1])
		}
	}
	return o, nil
}

// links describes the emulated links.
func (o options) links() string {
	delay, rate := "no delay", "no limit on the rate"
	if o.delay != "" {
		delay = o.delay + " one way"
	}
	if o.rate != "" {
		rate = o.rate + " a port"
	}
	return delay + ", " + rate
}
