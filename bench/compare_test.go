package bench

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/test/source"
)

// installFakes installs scripts in place of both peers' launchers and of gompibench. Each logs
// its arguments and then runs its body. It returns the directory that holds them.
func installFakes(t *testing.T, ours, ompi, mpich string) string {
	for _, tool := range []string{"python3", "timeout"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skip(err)
		}
	}
	needNeighbours(t)
	dir := t.TempDir()
	for name, body := range map[string]string{
		"gompibench": ours, "ompi/bin/mpiexec": ompi, "mpich/bin/mpiexec": mpich,
		"ompi/bin/mpi_reduce_bench": "", "mpich/bin/mpi_reduce_bench": "", "nccl/bin/nccl_bench": ompi,
	} {
		path := filepath.Join(dir, name)
		check(os.MkdirAll(filepath.Dir(path), 0o700))
		check(os.WriteFile(path, []byte("#!/bin/sh\necho "+name+` "$@" >>"$PEERS/log"`+"\n"+body+"\n"), 0o700))
	}
	return dir
}

// timing returns a script that prints these times for 8 B and 1 KiB.
func timing(small, large string) string {
	return `echo '{"bytes":8,"us":` + small + `}'; echo '{"bytes":1024,"us":` + large + `}'`
}

func compare(t *testing.T, dir, line string) (stdout, stderr string, status int) {
	source.Watch(t) // the test cache does not see Python read the script
	args := append([]string{"--gompibench", filepath.Join(dir, "gompibench"), "--sizes", "8,1K"}, strings.Fields(line)...)
	cmd := exec.CommandContext(t.Context(), "peers/compare", args...)
	var errs strings.Builder
	cmd.Env, cmd.Stderr = append(os.Environ(), "PEERS="+dir), &errs
	out, _ := cmd.Output()
	return string(out), errs.String(), cmd.ProcessState.ExitCode()
}

type comparison struct {
	Peer  string
	Ratio float64
	Mean  float64 `json:"geometric_mean"`
}

func TestCompareTakesTheBestPeerPerSize(t *testing.T) {
	dir := installFakes(t, timing("1", "2"), timing("2", "20"), timing("3", "16"))
	stdout, stderr, status := compare(t, dir, "--json --rounds 2 tcp,3,reduce,inplace,produce,shared")
	got := linesOf[comparison](t, stdout, "")
	if want := []comparison{{"Open MPI", 2, 0}, {"MPICH", 8, 0}, {"", 0, math.Sqrt(2 * 8)}}; status != 0 || !slices.Equal(got, want) {
		t.Fatalf("status %d, %v, want %v\n%s", status, got, want, stderr)
	}
	log := strings.Split(strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "log"))))), "\n")
	const ours = "gompibench reduce -n 3 -transport tcp -memory shared -sizes 8,1024 -format json -inplace -produce -bind-to none"
	if len(log) != 8 || log[0] != ours || log[7] != ours || !strings.HasSuffix(log[1], "mpi_reduce_bench inplace produce reduce host 8 1024") {
		t.Errorf("ran\n%s", strings.Join(log, "\n"))
	}
}

func TestCompareReportsFailures(t *testing.T) {
	const broken = "echo out of order >&2; exit 3"
	fine := timing("1", "1")
	for _, c := range []struct {
		ours, ompi, mpich, line, says string
		status                        int
	}{
		{fine, broken, fine, "shm", "Open MPI timed 0 of 2 sizes: exit status 3", 0},
		{fine, broken, fine, "cuda", "the peers timed only 0 of 2", 1},
		{broken, fine, fine, "shm", "out of order", 1},
		{fine, fine, fine, "shm,quickly", "after the path, want", 2},
		{fine, fine, fine, "shm,4,pingpong", "takes 2 ranks", 2},
		{fine, fine, fine, "--batch 10 shm", "not a time above zero", 2},
	} {
		_, stderr, status := compare(t, installFakes(t, c.ours, c.ompi, c.mpich), "--rounds 1 "+c.line)
		if status != c.status || !strings.Contains(stderr, c.says) {
			t.Errorf("%s: status %d, want %d and %q:\n%s", c.line, status, c.status, c.says, stderr)
		}
	}
}

func TestCompareDrivesGompibench(t *testing.T) {
	dir := installFakes(t, "exec '"+must(os.Executable())+`' "$@"`, timing("1", "1"), timing("2", "2"))
	stdout, stderr, status := compare(t, dir, "--rounds 1 --batch 1us shm,produce,shared tcp,pingpong")
	if status != 0 || !strings.Contains(stdout, "1 KiB") || strings.Count(stdout, "geometric mean") != 2 {
		t.Errorf("status %d:\n%s%s", status, stdout, stderr)
	}
	log := string(must(os.ReadFile(filepath.Join(dir, "log"))))
	if !strings.Contains(log, "gompibench pingpong -n 2 -transport tcp") || !strings.Contains(log, "-batch 1000ns") ||
		!strings.Contains(log, "mpi_reduce_bench pingpong host 8 1024 batch=1e-06") {
		t.Errorf("ran\n%s", log)
	}
}

func TestCompareOnAStream(t *testing.T) {
	dir := installFakes(t, timing("1", "1"), timing("2", "2"), "")
	stdout, stderr, status := compare(t, dir, "--rounds 1 stream,produce graph,4")
	if status != 0 || strings.Count(stdout, "NCCL") != 4 {
		t.Errorf("status %d:\n%s%s", status, stdout, stderr)
	}
	log := string(must(os.ReadFile(filepath.Join(dir, "log"))))
	for _, want := range []string{"-form bound -produce", "nccl_bench 2 produce allreduce cuda 8 1024", "-form graph", "nccl_bench 4 graph allreduce"} {
		if !strings.Contains(log, want) {
			t.Errorf("no command has %q:\n%s", want, log)
		}
	}
	if _, stderr, status := compare(t, dir, "stream,bcast"); status != 2 || !strings.Contains(stderr, "only allreduce") {
		t.Errorf("another operation gives status %d: %s", status, stderr)
	}
}

func TestAPeerLosesOnlyTheOperationThatFails(t *testing.T) {
	const failsInGather = `for word; do case $word in
		gather) echo 'rank 1: wrong result' >&2; exit 1;;
		bcast|alltoall) for size in 8 1024; do echo '{"collective":"'$word'","bytes":'$size',"us":2}'; done;;
	esac; done`
	dir := installFakes(t, timing("1", "1"), failsInGather, timing("3", "3"))
	stdout, stderr, status := compare(t, dir, "--json --rounds 2 tcp,inplace,bcast,gather,alltoall")
	type line struct {
		Case, Failed, Reason string
		Least                float64
	}
	got := slices.Concat(linesOf[line](t, stdout, `"least"`), linesOf[line](t, stdout, `"failed"`))
	want := []line{
		{Case: "tcp,inplace,bcast", Least: 2}, {Case: "tcp,inplace,gather", Least: 3}, {Case: "tcp,inplace,alltoall", Least: 2},
		{Case: "tcp,inplace,gather", Failed: "Open MPI", Reason: "timed 0 of 2 sizes: wrong result"},
		{Case: "tcp,inplace,gather", Failed: "Open MPI+UCC", Reason: "timed 0 of 2 sizes: wrong result"},
	}
	if status != 0 || !slices.Equal(got, want) {
		t.Errorf("status %d, %v, want %v\n%s", status, got, want, stderr)
	}
	var runs []string
	for _, match := range regexp.MustCompile(`btl.* inplace (.*) host`).FindAllStringSubmatch(string(must(os.ReadFile(filepath.Join(dir, "log")))), -1) {
		runs = append(runs, match[1])
	}
	if want := []string{"bcast gather alltoall", "gather alltoall", "alltoall", "bcast alltoall"}; !slices.Equal(runs, want) {
		t.Errorf("Open MPI ran %q, want %q", runs, want)
	}
}

func TestAPeerThatSkipsASizeIsNotRunAgain(t *testing.T) {
	const skipsInBcast = `printf 'a warning '; echo '{"collective":"bcast","bytes":8,"us":2}'
	for size in 8 1024; do echo '{"collective":"gather","bytes":'$size',"us":2}'; done`
	dir := installFakes(t, timing("1", "1"), timing("3", "3"), skipsInBcast)
	_, stderr, status := compare(t, dir, "--rounds 1 tcp,bcast,gather")
	runs := strings.Count(string(must(os.ReadFile(filepath.Join(dir, "log")))), "mpich/bin/mpiexec")
	if status != 0 || runs != 1 || !strings.Contains(stderr, "bcast: MPICH timed 1 of 2") {
		t.Errorf("status %d after %d runs:\n%s", status, runs, stderr)
	}
}
