package main

import (
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/examples/internal/programtest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The initial state is an eigenvector of the scheme, so each step multiplies it by a known factor.
func TestTheWaveDecaysAsTheoryHasIt(t *testing.T) {
	const side, steps = 11, 20
	factor := 1.0
	for _, halves := range []float64{1, 3, 5} {
		factor -= 2 * rate * (1 - math.Cos(math.Pi*halves/(side+1)))
	}
	commtest.Run(t, 8, func(t *testing.T, c *comm.Comm) {
		g, err := grid.New(t.Context(), c, []int{0, 0, 0}, nil)
		must(t, err)
		start, size := g.Block([]int{side, side, side})
		b := newBlock(side, start, size)
		initial := b.cells()
		must(t, errors.Join(advance(t.Context(), g, b, steps), g.Close()))
		for i, got := range b.cells() {
			if want := initial[i] * math.Pow(factor, steps); math.Abs(got-want) > 1e-14 {
				t.Fatalf("cell %d is %v, want %v", i, got, want)
			}
		}
	})
}

// saved runs the program, and returns the checkpoint that it has written to a file.
func saved(t *testing.T, job commtest.Job, file string, args ...string) []byte {
	t.Helper()
	job.Run(t, func(t *testing.T, c *comm.Comm) {
		must(t, run(t.Context(), c, append([]string{"-side", "13", "-save", file}, args...), io.Discard))
	})
	contents, err := os.ReadFile(file)
	must(t, err)
	return contents
}

func TestARestartOnOtherRanksGivesTheSameBits(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cube")
	want := saved(t, commtest.Job{Ranks: 1}, file, "-steps", "30")
	must(t, os.WriteFile(file+partial, make([]byte, 2*len(want)), 0o666)) // an earlier run has left it
	saved(t, commtest.Job{Ranks: 12}, file, "-steps", "7")
	saved(t, commtest.Job{Ranks: 7}, file, "-steps", "18", "-load", file)
	if got := saved(t, commtest.Job{Hosts: []string{"a", "a", "b", "b"}}, file, "-steps", "30", "-load", file); !bytes.Equal(got, want) {
		t.Error("the checkpoints differ")
	}
}

func TestBadCheckpointsAreReportedOnce(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cube")
	good := saved(t, commtest.Job{Ranks: 2}, file, "-steps", "3")
	damaged := bytes.Clone(good)
	damaged[len(good)-1] ^= 0x80
	for want, test := range map[string]struct {
		contents []byte
		args     []string
	}{
		"is not a checkpoint":    {[]byte("a text of more than sixteen bytes"), nil},
		"is incomplete":          {good[:len(good)-1], nil},
		"does not have the bits": {damaged, nil},
		"give -side 13":          {good, []string{"-side", "12"}},
		"past -steps 2":          {good, []string{"-steps", "2"}},
		"too short for a grid":   {good, []string{"-side", "1"}},
		"no such file":           {good, []string{"-save", filepath.Join(file+"s", "cube")}},
	} {
		must(t, os.WriteFile(file, test.contents, 0o666))
		commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
			problem := ""
			if err := run(t.Context(), c, append([]string{"-side", "13", "-steps", "3", "-load", file}, test.args...), io.Discard); err != nil {
				problem = err.Error()
			}
			all, err := collective.AllgatherValues(t.Context(), c, problem)
			if err != nil || strings.Count(strings.Join(all, "\n"), want) != 1 {
				t.Errorf("the errors are %q, %v, want %q once", all, err, want)
			}
		})
	}
}

func TestUnderGompirun(t *testing.T) {
	file := filepath.Join(t.TempDir(), "cube")
	var alone strings.Builder
	commtest.Run(t, 1, func(t *testing.T, c *comm.Comm) { must(t, run(t.Context(), c, []string{"-side", "20"}, &alone)) })
	_, heat, _ := strings.Cut(alone.String(), ": the heat is ")
	programtest.Job{Ranks: 4, Args: []string{"-side", "20", "-steps", "41", "-save", file}}.Prints(t, "steps 0 to 41 on a grid of [2 2 1]")
	programtest.Job{Ranks: 3, Args: []string{"-side", "20", "-load", file}}.Prints(t, "steps 41 to 100 on a grid of [3 1 1]: the heat is "+heat)
}
