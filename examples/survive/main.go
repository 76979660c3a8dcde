// Survive finds the PageRank of a generated web, and carries on when ranks die: the others shrink
// their communicator, agree on how far they have got, and share the pages out again.
//
//	gompirun --keep-going -n 4 ./survive -kill 0@10 -kill 2@30
//
// A rank can also be killed from outside. Since any rank may die, every survivor checks and
// prints the answer. The exit status of gompirun still reports the first death.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
)

func main() { program.Main("survive", run) }

// A task is what the command line asks for.
type task struct {
	pages, rounds int
	deaths        []death
}

// A death is a rank of the world that kills itself after some rounds.
type death struct{ rank, round int }

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	t, problem := prepare(world, args)
	if ok, err := program.AgreeDespiteDeaths(ctx, world, problem, stdout); !ok {
		return err
	}
	r := newRanking(newWeb(t.pages))
	ranks, err := r.finish(ctx, world, t.rounds, func(round int) {
		if slices.Contains(t.deaths, death{world.Rank(), round}) {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // a process may always signal itself
		}
	})
	if err != nil {
		return err
	}
	if !slices.Equal(r.scores, r.web.alone(t.rounds)) {
		return fmt.Errorf("rank %d does not have the scores of a run in one process", world.Rank())
	}
	best := slices.Max(r.scores)
	_, err = fmt.Fprintf(stdout, "rank %d finished with %d of %d ranks: page %d leads with %.6f, as in one process\n",
		world.Rank(), ranks, world.Size(), slices.Index(r.scores, best), float64(best)/startScore)
	return err
}

// prepare reads the command line.
func prepare(world *comm.Comm, args []string) (t task, err error) {
	flags := flag.NewFlagSet("survive", flag.ContinueOnError)
	program.Count(flags, &t.pages, "pages", 100_000, 10_000_000, "the `number` of pages")
	program.Count(flags, &t.rounds, "rounds", 50, 1e9, "the `number` of rounds")
	flags.Func("kill", "have a rank kill itself after some rounds, as `rank@rounds`; may be repeated", func(text string) error {
		who, when, _ := strings.Cut(text, "@")
		rank, rankErr := strconv.Atoi(who)
		round, roundErr := strconv.Atoi(when)
		if rankErr != nil || roundErr != nil || rank < 0 || rank >= world.Size() || round < 0 {
			return fmt.Errorf("want a rank from 0 to %d and a number of rounds, as in 0@10", world.Size()-1)
		}
		t.deaths = append(t.deaths, death{rank, round})
		return nil
	})
	if err := program.Parse(flags, args, 0, "[flags]\n\nRanks the pages of a web. Under gompirun --keep-going it outlives the loss of ranks."); err != nil {
		return t, err
	}
	for _, d := range t.deaths {
		if d.round >= t.rounds {
			return t, fmt.Errorf("-kill %d@%d comes too late: there are %d rounds", d.rank, d.round, t.rounds)
		}
	}
	return t, nil
}
