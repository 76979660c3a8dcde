package bench

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/bootstrap"
)

// asCommand is set for the tests' children, in which the test binary is gompibench.
const asCommand = "GOMPIBENCH_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		Main()
	}
	cache := must(os.MkdirTemp("", "gompibench"))
	defer os.RemoveAll(cache)
	check(errors.Join(os.Setenv(asCommand, "1"), os.Setenv("XDG_CACHE_HOME", cache), os.Setenv("GORACE", "atexit_sleep_ms=0 halt_on_error=1")))
	m.Run()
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

func needNeighbours(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("shared memory needs Linux")
	}
}

func gompibench(t *testing.T, line string) (stdout, stderr string, status int) {
	var out, errs strings.Builder
	status = execute(t.Context(), strings.Fields(line), &out, &errs)
	return out.String(), errs.String(), status
}

// succeed runs a command line and returns its output. The command must succeed and print
// nothing to standard error.
func succeed(t *testing.T, line string) string {
	t.Helper()
	stdout, stderr, status := gompibench(t, line)
	if status != 0 || stderr != "" {
		t.Fatalf("%s: status %d:\n%s", line, status, stderr)
	}
	return stdout
}

// expectUsageError runs a command line, which must print nothing but one line of error that contains some text.
func expectUsageError(t *testing.T, line, want string) {
	t.Helper()
	stdout, stderr, status := gompibench(t, line)
	if status != statusUsage || stdout != "" || !strings.Contains(stderr, want) || strings.Count(stderr, "\n") != 1 {
		t.Errorf("%q: status %d and %q, want one line with %q", line, status, stderr, want)
	}
}

// linesOf decodes the JSON lines that contain some text.
func linesOf[T any](t *testing.T, output, containing string) (values []T) {
	t.Helper()
	for line := range strings.Lines(output) {
		if strings.Contains(line, containing) {
			var v T
			if err := json.Unmarshal([]byte(line), &v); err != nil {
				t.Fatalf("%v: %s", err, line)
			}
			values = append(values, v)
		}
	}
	return values
}

func TestBadCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"":                                    "no command: want one of local, allreduce",
		"gossip":                              `unknown command "gossip"`,
		"bcast -op sum":                       "not defined: -op",
		"barrier -sizes 8":                    "not defined: -sizes",
		"pingpong -n 3":                       "takes 2 ranks",
		"sendrecv -n 1":                       "2 or more ranks",
		"sendrecv -form graph":                "blocking, enqueue",
		"sendrecv -form enqueue -memory pool": "use -form blocking",
		"halo -axis 3":                        "from 0 to 2",
		"halo -produce -device emu":           "leave out -device",
		"compare shm -rounds 3":               "-rounds must come before shm",
		"compare shm,quickly":                 `"quickly" is not one of`,
		"compare -combine":                    "wants the files",
		"compare -peer LAM":                   "not one of Intel MPI, MPICH",
		"simulate -n 65537":                   "from 2 to 65536",
		"simulate -n 8":                       "above -per-host",
		"simulate -latency -1us":              "from 0 to 1s",
		"simulate -bandwidth nan":             "want GB/s",
		"simulate -algorithm sliced":          "auto, doubling",
		"local 8":                             `unexpected argument "8"`,
		"local -n 2":                          "not defined: -n",
		"local -type float":                   `"float" is not one of bool, int8`,
		"local -op bitand":                    "BitAnd",
		"local -on tpu":                       "nor a device",
		"local -sources 0":                    "from 1 to",
		"local -format xml":                   "not one of table, json",
		"allreduce -wide":                     "no 16- or 8-bit float",
		"allreduce -wide -buffers 2":          "goes with neither",
		"allreduce -buffers 2 -memory pool":   "leave out -buffers",
		"allreduce -n 0":                      "from 1 to",
		"allreduce -sizes 8,,16":              `"" is not a size`,
		"allreduce -batch 0s":                 "above zero",
		"allreduce -transport udp":            "auto, shm, tcp",
		"allreduce -algorithm ring":           "doubling",
		"reduce -memory disk":                 "host, shared, device, pinned, managed",
		"reduce -device cuda:-1":              "not a device",
		"model -n 1":                          "at least 2 ranks",
		"model -type all":                     "one -type and one -op",
		"model -min 1M -max 1K":               "below -min",
		"model -placement managed":            "device, pinned, pageable, host",
		"allreduce -bind-to socket -n 2":      "core, none",
		"allreduce -sizes 99999999999999":     "not a size",
	} {
		expectUsageError(t, line, want)
	}
}

func TestFlagsThatAJobCannotHonour(t *testing.T) {
	hub := must(bootstrap.NewHub(3))
	defer hub.Close()
	for _, variable := range hub.Identity(0).Environ() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	for line, want := range map[string]string{
		"allreduce -n 2":               "a job of 3",
		"allreduce -goroutines":        "leave out gompirun",
		"allreduce -transport shm,tcp": "one transport",
		"model":                        "one -path",
		"model -path local":            "one rank",
	} {
		if _, stderr, status := gompibench(t, line); status != statusUsage || !strings.Contains(stderr, want) {
			t.Errorf("%q: status %d and %q, want %q", line, status, stderr, want)
		}
	}
}

func TestHelp(t *testing.T) {
	overview := succeed(t, "help")
	for _, c := range commands {
		if !strings.Contains(overview, c.name) || !strings.Contains(succeed(t, c.name+" -h"), "-format") {
			t.Errorf("no help for %s", c.name)
		}
	}
}

func TestAFailedJobFailsTheCommand(t *testing.T) {
	stdout, stderr, status := gompibench(t, "allreduce -device emu:9 -sizes 8")
	if status != statusFailed || stdout != "" || !strings.Contains(stderr, "device 9") {
		t.Errorf("status %d, output %q and errors %q", status, stdout, stderr)
	}
}

func TestUnderALauncherRankZeroAlonePrints(t *testing.T) {
	self, prefix := must(os.Executable()), filepath.Join(t.TempDir(), "cpu")
	cmd := exec.CommandContext(t.Context(), self, launcherFlag, "3", "none", self,
		"reduce", "-transport", "tcp", "-sizes", "8,1K", "-batch", "1us", "-cpuprofile", prefix)
	must(cmd.StdinPipe())
	cmd.Stderr = os.Stderr
	lines := strings.Split(strings.TrimSpace(string(must(cmd.Output()))), "\n")
	if len(lines) != 3 || !strings.Contains(lines[0], "bus GB/s") || strings.Fields(lines[2])[0] != "3" || !strings.Contains(lines[2], "1 KiB") {
		t.Errorf("printed %q", lines)
	}
	if profiles := must(filepath.Glob(prefix + ".tcp.*.prof")); len(profiles) != 3 {
		t.Errorf("wrote the profiles %q", profiles)
	}
}

func TestProgressStaysBelowTheRows(t *testing.T) {
	var screen strings.Builder
	r := &report{stdout: &screen, stderr: &screen, json: true, progress: true, total: 3}
	check(r.add(localRow{}))
	must(r.Write([]byte("warning\n")))
	r.close()
	if !strings.Contains(screen.String(), "1 of 3") {
		t.Errorf("no progress in %q", &screen)
	}
	var left string
	for line := range strings.Lines(screen.String()) {
		erased := strings.Split(line, "\r\x1b[K")
		left += erased[len(erased)-1]
	}
	if want := string(must(json.Marshal(localRow{}))) + "\nwarning\n"; left != want {
		t.Errorf("the screen shows %q, want %q", left, want)
	}
}
