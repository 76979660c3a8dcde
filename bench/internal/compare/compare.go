// Package compare times gompi and other libraries in alternating rounds, and prints the ratios.
//
// Every library runs in processes of its own, which print a JSON line for each figure. The package runs one such
// program at a time, and has ended it when a function returns.
package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

// Options say what to compare, and how.
type Options struct {
	Rounds  int
	Sizes   []int         // or nil for the default of each case
	Batch   time.Duration // of each of the batches of a figure
	Timeout time.Duration // for one cell, or 0 for the default of each case

	Gompibench string // the program that times gompi
	BindTo     string // its -bind-to
	SIMD       string // the level at which it folds

	Sources     fs.FS    // holds the peers' C programs
	Installed   string   // the directory that bench/peers/install fills
	Peers       []string // if there are any, only the peers of these names run
	MPICC       string   // the compiler wrapper of the user's own MPI
	MPIExec     string   // its launcher
	MPIExecArgs []string
}

// Output says where and how results are printed.
type Output struct {
	Results, Warnings io.Writer
	JSON              bool
	// Progress is told how much of a case is done. The two are equal before its results are printed.
	Progress func(done, total int)
}

// A Comparison is a list of cases that have been checked against their options.
type Comparison struct{ plans []plan }

// New checks some cases, or takes the default ones if there are none. It starts nothing.
func New(o Options, cases []string) (*Comparison, error) {
	if len(cases) == 0 {
		cases = []string{"shm,produce", "tcp,produce"}
	}
	for _, name := range o.Peers {
		if !slices.ContainsFunc(peerNames(), func(known string) bool { return strings.EqualFold(known, name) }) {
			return nil, fmt.Errorf("-peer: %q is not one of %s", name, strings.Join(peerNames(), ", "))
		}
	}
	if o.Peers != nil && o.namesOwnMPI() {
		return nil, errors.New("-peer chooses among the installed peers, and goes with none of -mpicc, -mpiexec and -mpiexec-args")
	}
	o.Sizes = slices.Compact(slices.Sorted(slices.Values(o.Sizes)))
	var c Comparison
	for _, text := range cases {
		p, err := parseCase(text, o)
		if err != nil {
			return nil, fmt.Errorf("the case %q: %w", text, err)
		}
		c.plans = append(c.plans, p)
	}
	return &c, nil
}

// Run prints the results of each case when it has them. It returns an error if gompi failed or a cell has no ratio.
func (c *Comparison) Run(ctx context.Context, out Output) error {
	dir, err := os.MkdirTemp("", "gompibench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// All programs are built first, so that a missing library is found before anything is timed.
	contenders := make([][]contender, len(c.plans))
	for i, p := range c.plans {
		contenders[i], err = p.contenders(ctx, dir, out.Warnings)
		if err != nil {
			return fmt.Errorf("%s: %w", p.text, err)
		}
	}
	var incomplete []string
	for i, p := range c.plans {
		m := newMeasurement(p, contenders[i], out)
		if err := m.run(ctx); err != nil {
			return err
		}
		r, complete := m.results()
		if err := r.print(out); err != nil {
			return err
		}
		if !complete {
			incomplete = append(incomplete, p.text)
		}
	}
	if incomplete != nil {
		return fmt.Errorf("gompi or all its peers failed in some cells of %s", strings.Join(incomplete, " and "))
	}
	return nil
}
