package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/source"
)

var errDiffers = errors.New("the results differ")

// A peer is an MPI library that bench/peers/install has installed.
type peer struct {
	name, directory string
	flags, env      string
}

var peers = []peer{
	// Open MPI's AVX operators saturate sums of 8- and 16-bit integers, while its other
	// operators wrap.
	{"Open MPI", "ompi", "--allow-run-as-root --oversubscribe --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,sm --mca op ^avx", ""},
	{"MPICH", "mpich", "", "UCX_TLS=self,sm"},
}

func (p peer) path(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("PEERS"), os.ExpandEnv("$HOME/.cache/gompi-peers")), p.directory, name)
}

func execute(t *testing.T, env []string, argv ...string) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), env...), 5*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that a launcher ends its ranks
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// compile returns the path of testdata/oracle.c, built against the peer.
func (p peer) compile(t *testing.T) string {
	if _, err := os.Stat(p.path("bin/mpiexec")); err != nil {
		t.Fatalf("run bench/peers/install first: %v", err)
	}
	source.Watch(t) // the test cache does not see gcc read the file
	program, lib := filepath.Join(t.TempDir(), "oracle"), p.path("lib")
	execute(t, nil, "gcc", "-O2", "-Wall", "testdata/oracle.c", "-I"+p.path("include"), "-L"+lib, "-Wl,-rpath,"+lib, "-lmpi", "-o", program)
	return program
}

// A trial is a step with its inputs, and the peers' results.
type trial struct {
	step
	element element
	inputs  [][]byte            // by rank
	results []map[string][]byte // by rank and peer
}

// trials returns a trial of every collective on every type, with each operator if it takes
// one.
func trials(ranks int) (all []*trial) {
	r := rand.New(rand.NewPCG(1, uint64(ranks)))
	for k := range withData {
		for _, e := range elements {
			ops := e.operators()
			if !k.Shape().Folds {
				ops = ops[:2] // for two sizes
			}
			for _, op := range ops {
				// Up to 128 KiB, which is past where the libraries change algorithms.
				s := step{kind: k, op: op, ranks: ranks, root: r.IntN(ranks), count: r.IntN(1<<(3+r.IntN(15))/e.width() + 2), inPlace: r.IntN(2) == 0}
				tr := &trial{step: s, element: e}
				for rank := range ranks {
					_, src := s.counts(rank)
					tr.inputs, tr.results = append(tr.inputs, e.random(r, op, sum(src))), append(tr.results, map[string][]byte{})
				}
				all = append(all, tr)
			}
		}
	}
	return all
}

// runTrials runs the trials on the peer, and stores its results in them. The peer never works
// in place.
func (p peer) runTrials(t *testing.T, program string, ranks int, all []*trial) {
	dir := t.TempDir()
	for rank := range ranks {
		var script bytes.Buffer
		for _, tr := range all {
			fmt.Fprintln(&script, tr.kind, tr.element, tr.op, tr.root)
			dst, src := tr.counts(rank)
			for _, counts := range [][]int{dst, src} {
				fmt.Fprintln(&script, strings.Trim(fmt.Sprint(append([]int{len(counts)}, counts...)), "[]"))
			}
			script.Write(tr.inputs[rank])
		}
		if err := os.WriteFile(fmt.Sprintf("%s/in.%d", dir, rank), script.Bytes(), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	execute(t, strings.Fields(p.env), slices.Concat([]string{p.path("bin/mpiexec"), "-n", strconv.Itoa(ranks)}, strings.Fields(p.flags), []string{program, dir})...)
	for rank := range ranks {
		output, err := os.ReadFile(fmt.Sprintf("%s/out.%d", dir, rank))
		if err != nil {
			t.Fatal(err)
		}
		for _, tr := range all {
			dst, _ := tr.counts(rank)
			size := sum(dst) * tr.element.width()
			if len(output) < size {
				t.Fatalf("%s has no result on rank %d for %v", p.name, rank, tr.step)
			}
			tr.results[rank][p.name], output = output[:size], output[size:]
		}
	}
}

func TestResultsAreThoseOfOtherLibraries(t *testing.T) {
	optIn(t, "GOMPI_TEST_PEERS")
	programs := map[peer]string{}
	for _, p := range peers {
		programs[p] = p.compile(t)
	}
	for _, ranks := range []int{1, 2, 3, 4, 7} {
		t.Run(strconv.Itoa(ranks), func(t *testing.T) {
			all := trials(ranks)
			for _, p := range peers {
				p.runTrials(t, programs[p], ranks, all)
			}
			t.Logf("%d calls", len(all))
			for i, algorithm := range []string{"auto", "auto", "hierarchical", "direct"} {
				t.Run(networks[i].name, func(t *testing.T) {
					networks[i].job(ranks, algorithm).Run(t, func(ctx context.Context, c *comm.Comm) error {
						for _, tr := range all {
							err := tr.element.compare(ctx, c, tr.step, tr.inputs[c.Rank()], tr.results[c.Rank()])
							if errors.Is(err, errDiffers) {
								t.Errorf("rank %d, %v, %v: %v", c.Rank(), tr.element, tr.step, err)
							} else if err != nil {
								return err
							}
						}
						return nil
					})
				})
			}
		})
	}
}
