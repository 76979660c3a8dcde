// Farm factorises numbers. Rank 0 deals out tasks to the other ranks as Go values, and collects their
// results. When a worker dies, the task that it had goes to another.
//
//	gompirun --keep-going -n 4 ./farm -kill 2
//
// A rank can also be killed from outside. If that is rank 0, the next rank begins again. The exit
// status of gompirun still reports the first death.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"syscall"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/examples/internal/program"
)

func main() { program.Main("farm", run) }

func run(ctx context.Context, world *comm.Comm, args []string, stdout io.Writer) error {
	tasks, doomed, problem := prepare(world, args)
	if ok, err := program.AgreeDespiteDeaths(ctx, world, problem, stdout); !ok {
		return err
	}
	f := newFarm(tasks, func(t task) result {
		if slices.Contains(doomed, world.Rank()) {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // a process may always signal itself
		}
		return t.solve()
	})
	last, err := f.finish(ctx, world)
	if err != nil || last.Rank() != 0 {
		return err
	}
	if err := verify(f.tasks, f.results); err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout, "%d of %d ranks finished %d tasks, and all factors are right\n", last.Size(), world.Size(), tasks)
	return err
}

// prepare reads the command line.
func prepare(world *comm.Comm, args []string) (tasks int, doomed []int, err error) {
	flags := flag.NewFlagSet("farm", flag.ContinueOnError)
	program.Count(flags, &tasks, "tasks", 200, 1_000_000, "the `number` of tasks")
	flags.Func("kill", "have the worker of this `rank` kill itself when it gets a task; may be repeated", func(text string) error {
		rank, err := strconv.Atoi(text)
		if err != nil || rank < 1 || rank >= world.Size() {
			return fmt.Errorf("want a worker's rank: above 0 and below %d", world.Size())
		}
		doomed = append(doomed, rank)
		return nil
	})
	err = program.Parse(flags, args, 0, "[flags]\n\nFactorises numbers. Under gompirun --keep-going it outlives the loss of ranks.")
	return tasks, doomed, err
}
