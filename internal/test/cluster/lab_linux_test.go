package cluster

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// timeout is how long a test waits before it reports a hang.
const timeout = 90 * time.Second

// The test binary is also the ranks' program: see rank_linux_test.go.
var self, gompirun string

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "rank" {
		if err := playRank(os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	flag.StringVar(&gompirun, "gompirun", "", "the launcher to test")
	flag.Parse()
	self, gompirun = must(os.Executable()), must(filepath.Abs(gompirun))
	m.Run()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// inLab skips a test that runs outside the lab. Inside, it fails the test if a process is left
// behind.
func inLab(t *testing.T) {
	if name, _ := os.Hostname(); name != "lsh" || os.Getenv("LAB_DIR") == "" {
		t.Skip("needs the test hosts: run make test-cluster")
	}
	t.Cleanup(func() { awaitNoSurvivors(t) })
}

func awaitNoSurvivors(t *testing.T) {
	t.Helper()
	for end := time.Now().Add(10 * time.Second); len(survivors()) > 0 && time.Now().Before(end); {
		time.Sleep(20 * time.Millisecond)
	}
	expectNoSurvivors(t)
}

// A process runs on any of the lab's hosts, which share one process table.
type process struct {
	pid  int
	args []string
}

// survivors lists the running processes that belong to a job: ranks, their children,
// launchers, agents and clients.
func survivors() (found []process) {
	for _, dir := range must(filepath.Glob("/proc/[0-9]*")) {
		var p process
		must(fmt.Sscanf(dir, "/proc/%d", &p.pid))
		exe, _ := os.Readlink(dir + "/exe")
		line, _ := os.ReadFile(dir + "/cmdline")
		p.args = strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
		name := strings.TrimSuffix(filepath.Base(exe), " (deleted)")
		if p.pid != os.Getpid() && slices.Contains([]string{filepath.Base(self), "gompirun", "ssh", "srun", "qsh"}, name) {
			found = append(found, p)
		}
	}
	return found
}

func expectNoSurvivors(t *testing.T) {
	t.Helper()
	for _, p := range survivors() {
		t.Errorf("process %d is left: %q", p.pid, p.args)
		_ = must(os.FindProcess(p.pid)).Kill() // or all later tests would fail too
	}
}

// A run is a command that has been started on the head node.
type run struct {
	*exec.Cmd
	t      *testing.T
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func start(t *testing.T, args ...string) *run { return startWithInput(t, nil, args...) }

func startWithInput(t *testing.T, input io.Reader, args ...string) *run {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), timeout)
	t.Cleanup(cancel)
	r := &run{Cmd: exec.CommandContext(ctx, args[0], args[1:]...), t: t}
	pipe := must(r.StdoutPipe())
	context.AfterFunc(ctx, func() { pipe.Close() })
	r.stdout, r.Stdin, r.Stderr, r.WaitDelay = bufio.NewReader(pipe), input, &r.stderr, time.Second
	if err := r.Start(); err != nil {
		t.Fatal(err)
	}
	return r
}

// await reads the given number of lines of output.
func (r *run) await(lines int) *run {
	r.t.Helper()
	for range lines {
		if _, err := r.stdout.ReadString('\n'); err != nil {
			r.t.Fatalf("%q: %v, %v; standard error:\n%s", r.Args, err, r.Wait(), &r.stderr)
		}
	}
	return r
}

// ends checks the status, and that standard error has the given parts. It returns the rest of the output.
func (r *run) ends(status int, parts ...string) string {
	r.t.Helper()
	output, _ := io.ReadAll(r.stdout)
	_ = r.Wait()
	lacks := func(part string) bool { return !strings.Contains(r.stderr.String(), part) }
	if r.ProcessState.ExitCode() != status || slices.ContainsFunc(parts, lacks) {
		r.t.Fatalf("%q: %v, want status %d and %q; standard error:\n%s", r.Args, r.ProcessState, status, parts, &r.stderr)
	}
	return string(output)
}

func on(host string, args ...string) []string {
	return append([]string{os.Getenv("LAB"), "on", host}, args...)
}

// cut takes down the link to ls2 for the rest of the test.
func cut(t *testing.T) {
	start(t, "ip", "link", "set", "v2", "down").ends(0)
	t.Cleanup(func() {
		start(t, "ip", "link", "set", "v2", "up").ends(0)
		for _, host := range []string{"lsh", "ls1", "ls2"} {
			start(t, on(host, "ip", "neigh", "flush", "all")...).ends(0)
		}
	})
}
