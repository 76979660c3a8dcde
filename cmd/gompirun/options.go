package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/launch"
)

const usage = `Usage: gompirun -n N [options] program [arguments]

Runs N copies of a program on this host, as the ranks of one job.

  -n, -np N             the number of ranks; may exceed the number of cores
  --bind-to core|none   confine each rank to its share of cores (default none)
  --tag-output          start each line of output with its rank, as "[2] "
  --info                describe the processor, transports and devices
  --version             print the version
  -h, --help            print this text

Each rank gets GOMPI_RANK, GOMPI_SIZE, GOMPI_LOCAL_RANK and, unless it is set,
GOMAXPROCS. Rank 0 gets standard input. The first rank to fail ends the job
and gives the exit status.

Examples:
  gompirun -n 4 ./kmeans photo.jpg
  gompirun -n 2 --tag-output sh -c 'echo rank $GOMPI_RANK of $GOMPI_SIZE'
`

type options struct {
	job                 launch.Job
	help, version, info bool
}

// parseOptions reads options up to the program's name. All take one dash or two.
func parseOptions(args []string) (*options, error) {
	o := new(options)
	flags := flag.NewFlagSet("gompirun", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("n", "", o.setRanks)
	flags.Func("np", "", o.setRanks)
	flags.Func("bind-to", "", o.setBinding)
	flags.BoolVar(&o.job.TagOutput, "tag-output", false, "")
	flags.BoolVar(&o.info, "info", false, "")
	flags.BoolVar(&o.version, "version", false, "")
	flags.BoolVar(&o.help, "h", false, "")
	flags.BoolVar(&o.help, "help", false, "")
	err := flags.Parse(args)
	o.job.Argv = flags.Args()
	return o, err
}

func (o *options) setRanks(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > bootstrap.MaxSize {
		return fmt.Errorf("want a number of ranks from 1 to %d", bootstrap.MaxSize)
	}
	o.job.Ranks = n
	return nil
}

func (o *options) setBinding(text string) error {
	if text != "core" && text != "none" {
		return errors.New("want core or none")
	}
	o.job.BindCores = text == "core"
	return nil
}

// checkJob checks what only running a job requires.
func (o *options) checkJob() error {
	switch {
	case len(o.job.Argv) == 0:
		return errors.New("no program to run")
	case o.job.Ranks == 0:
		return errors.New("give the number of ranks with -n, before the program")
	}
	return nil
}
