package main

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/sys/race"
)

// hangTimeout is how long a test waits before it calls something a hang.
const hangTimeout = time.Minute

// self is the test binary, and launcher is a link to it that is named gompirun. The binary acts as
// gompirun and as the ranks in roles_test.go, so the race detector covers those processes too.
var self, launcher string

func TestMain(m *testing.M) {
	if name := filepath.Base(os.Args[0]); name == "gompirun" || len(os.Args) > 1 && strings.HasPrefix(os.Args[1], "--internal-") {
		main()
	}
	if filepath.Base(os.Args[0]) == mpsControl {
		os.Exit(mockMPSControl(os.Args[1:]))
	}
	if len(os.Args) > 2 && os.Args[1] == "role" {
		os.Exit(playRole(os.Args[2], os.Args[3:]))
	}
	self = must(os.Executable())
	dir := must(os.MkdirTemp("", "gompirun"))
	defer os.RemoveAll(dir)
	launcher = filepath.Join(dir, "gompirun")
	check(os.Symlink(self, launcher))
	raceLog := filepath.Join(dir, "race")
	check(os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1 log_path='"+raceLog+"'"))
	check(os.Unsetenv("GOMAXPROCS"))
	prepareHosts(dir)
	prepareSchedulers(dir)
	prepareMPS(dir)
	check(flag.Set("test.parallel", "6")) // most of these tests only wait
	m.Run()
	failOnRaceReports(raceLog)
}

// failOnRaceReports panics if the race detector has written a report in any process that the tests
// started. Exit statuses do not show them all: tests kill gompirun, and an agent exits after the
// job's status is settled.
func failOnRaceReports(logPath string) {
	if reports := must(filepath.Glob(logPath + ".*")); len(reports) > 0 {
		panic("a process that the tests started has a data race:\n" + string(must(os.ReadFile(reports[0]))))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// scaled returns full, or reduced where processes are slow to start.
func scaled(full, reduced int) int {
	if testing.Short() || race.Enabled {
		return reduced
	}
	return full
}

// A job is one run of gompirun.
type job struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr bytes.Buffer
	live           *bufio.Reader // standard output, after start
	liveFile       *os.File
}

func command(t *testing.T, program string, args ...string) *job {
	ctx, cancel := context.WithTimeout(t.Context(), hangTimeout)
	t.Cleanup(cancel)
	j := &job{Cmd: exec.CommandContext(ctx, program, args...), t: t}
	j.Stdout, j.Stderr, j.WaitDelay = &j.stdout, &j.stderr, hangTimeout
	j.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return j
}

func gompirun(t *testing.T, args ...string) *job { return command(t, launcher, args...) }

func script(t *testing.T, ranks int, text string, options ...string) *job {
	return gompirun(t, append(options, "-n", strconv.Itoa(ranks), "sh", "-c", text)...)
}

func role(t *testing.T, ranks int, args ...string) *job {
	return gompirun(t, append([]string{"-n", strconv.Itoa(ranks), self, "role"}, args...)...)
}

// after has a shell run the given commands and then become the launcher.
func (j *job) after(commands string) *job {
	return command(j.t, "sh", append([]string{"-c", commands + "\n" + `exec "$@"`, "sh"}, j.Args...)...)
}

// start starts the job with its standard output going to j.live.
func (j *job) start() *job {
	r, w, err := os.Pipe()
	check(err)
	defer w.Close()
	j.t.Cleanup(func() { r.Close() })
	check(r.SetReadDeadline(time.Now().Add(hangTimeout)))
	j.Stdout, j.live, j.liveFile = w, bufio.NewReader(r), r
	check(j.Start())
	return j
}

// readUntil consumes live output up to and including the given text.
func (j *job) readUntil(text string) string {
	j.t.Helper()
	var got []byte
	for !bytes.HasSuffix(got, []byte(text)) {
		b, err := j.live.ReadByte()
		if err != nil {
			j.t.Fatalf("waiting for %q after %q: %v", text, got, err)
		}
		got = append(got, b)
	}
	return string(got)
}

// readPIDs reads as many lines of process IDs.
func (j *job) readPIDs(lines int) (pids []int) {
	j.t.Helper()
	for range lines {
		for field := range strings.FieldsSeq(j.readUntil("\n")) {
			pids = append(pids, must(strconv.Atoi(field)))
		}
	}
	return pids
}

// ends runs the job to its end, and checks its status.
func (j *job) ends(status int) *job {
	j.t.Helper()
	if j.Process == nil {
		check(j.Start())
	}
	if j.live != nil {
		_, _ = io.Copy(&j.stdout, j.live)
	}
	_ = j.Wait()
	if got := j.ProcessState.ExitCode(); got != status {
		j.t.Fatalf("%q: %v, want status %d; standard error:\n%s", j.Args[1:], j.ProcessState, status, &j.stderr)
	}
	return j
}

// says checks that standard error is just gompirun's one line, or is empty.
func (j *job) says(message string) *job {
	j.t.Helper()
	if message != "" {
		message = "gompirun: " + strings.ReplaceAll(message, "HOST", must(os.Hostname())) + "\n"
	}
	if got := j.stderr.String(); got != message {
		j.t.Errorf("standard error is %q, want %q", got, message)
	}
	return j
}

// prints checks the lines of standard output, in any order.
func (j *job) prints(want ...string) *job {
	j.t.Helper()
	if got := sortedLines(&j.stdout); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		j.t.Errorf("standard output is %.200q, want %.200q", got, want)
	}
	return j
}

func sortedLines(b *bytes.Buffer) (lines []string) {
	for line := range strings.Lines(b.String()) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	slices.Sort(lines)
	return lines
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(hangTimeout); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func gone(pid int) bool { return syscall.Kill(pid, 0) != nil }

func expectGone(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		if !gone(pid) {
			t.Errorf("process %d outlived the launcher", pid)
		}
	}
}
