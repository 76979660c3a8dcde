package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gompirun/gompi/internal/settings"
)

const (
	runScript   = "bench/hosts/run"
	peerProgram = "mpi_reduce_bench"
	// openMPI is the one contender that is not a value of GOMPI_ALGORITHM.
	openMPI = "Open MPI"
)

var forced = []string{settings.Doubling, settings.Halving, settings.Direct, settings.Hierarchical}

// sample is a JSON line of gompibench or of the peers' benchmark.
type sample struct {
	Bytes     int     `json:"bytes"`
	Micros    float64 `json:"us"`
	Algorithm string  `json:"algorithm"` // only from gompibench

	took time.Duration // since the line before, or the start of the job
}

// job runs contenders on one placement.
type job struct {
	options
	placement string
}

// contenders returns the names of all contenders. The first is auto.
func (j job) contenders() []string {
	all := append([]string{settings.Auto}, forced...)
	if j.openMPI != "" {
		all = append(all, openMPI)
	}
	return all
}

// run times a contender on new hosts. Without sizes, gompibench gets those of the command line.
func (j job) run(ctx context.Context, contender string, sizes []int) ([]sample, error) {
	ctx, cancel := context.WithTimeout(ctx, j.timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, runScript, j.arguments(contender, sizes)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	samples, err := readSamples(stdout)
	if err != nil {
		cancel()
		_ = cmd.Wait() // it fails because of the line above
		return nil, fmt.Errorf("the output of %s: %w", contender, err)
	}
	if err := cmd.Wait(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", contender, cmp.Or(ctx.Err(), err), bytes.TrimSpace(stderr.Bytes()))
	}
	if len(samples) < max(len(sizes), 1) {
		return nil, fmt.Errorf("%s timed only %d sizes", contender, len(samples))
	}
	_, err = os.Stderr.Write(stderr.Bytes())
	return samples, err
}

// arguments returns those of runScript.
func (j job) arguments(contender string, sizes []int) (args []string) {
	if j.delay != "" {
		args = append(args, "--delay", j.delay)
	}
	if j.rate != "" {
		args = append(args, "--rate", j.rate)
	}
	var texts []string
	for _, size := range sizes {
		texts = append(texts, strconv.Itoa(size))
	}
	if contender != openMPI {
		return append(args, j.placement, j.gompibench, j.collective, "-algorithm", contender, "-transport", settings.Auto,
			"-sizes", cmp.Or(strings.Join(texts, ","), j.sizes), "-batch", j.batch.String(), "-format", "json")
	}
	// Each host would bind its first rank to the same core, and Open MPI cannot see that the machine is crowded.
	launch := `exec "$0" --allow-run-as-root --hostfile "$HOSTS_FILE" --map-by seq --bind-to none ` +
		`--prtemca plm_ssh_agent "$HOSTS_RSH" --mca pml ob1 --mca btl self,sm,tcp --mca btl_tcp_if_include eth0 "$@"`
	return slices.Concat(args, []string{
		"--once", j.placement, "env", "TMPDIR=/dev/shm", "sh", "-c", launch, filepath.Join(j.openMPI, "mpiexec"),
		"-n", strconv.Itoa(len(j.placement)), "--mca", "mpi_yield_when_idle", strconv.FormatBool(len(j.placement) > runtime.NumCPU()),
		filepath.Join(j.openMPI, peerProgram), j.collective, fmt.Sprint("batch=", j.batch.Seconds()),
	}, texts)
}

// readSamples skips whatever else a library prints, which may share a line with a result.
func readSamples(r io.Reader) (samples []sample, err error) {
	lines := bufio.NewScanner(r)
	for last := time.Now(); lines.Scan(); {
		at := strings.Index(lines.Text(), `{"`)
		if at < 0 {
			continue
		}
		s := sample{took: time.Since(last)}
		if err := json.NewDecoder(strings.NewReader(lines.Text()[at:])).Decode(&s); err != nil {
			return nil, err
		}
		samples, last = append(samples, s), time.Now()
	}
	return samples, lines.Err()
}
