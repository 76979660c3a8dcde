package cluster

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// bothWays runs a test with a gompirun that reaches ls1 and ls2 by ssh, and by srun.
func bothWays(t *testing.T, test func(t *testing.T, client string, launcher func(path string, args ...string) []string)) {
	inLab(t)
	t.Run("ssh", func(t *testing.T) {
		inLab(t)
		test(t, "ssh", func(path string, args ...string) []string { return append([]string{path}, args...) })
	})
	t.Run("srun", func(t *testing.T) {
		inLab(t)
		test(t, "srun", func(path string, args ...string) []string {
			return append([]string{"salloc", "--quiet", "-N", "3", "--ntasks-per-node", "4", "--cpus-per-task", "2", path}, args...)
		})
	})
}

// find returns the process with the given name that has an argument with the given end.
func find(t *testing.T, name, argument string) int {
	for _, p := range survivors() {
		if filepath.Base(p.args[0]) == name && slices.ContainsFunc(p.args, func(a string) bool { return strings.HasSuffix(a, argument) }) {
			return p.pid
		}
	}
	t.Fatalf("no %s for %s among %v", name, argument, survivors())
	return 0
}

func TestTextAndDataArriveUnchanged(t *testing.T) {
	bothWays(t, func(t *testing.T, _ string, launcher func(string, ...string) []string) {
		dir := filepath.Join(t.TempDir(), "a $dir; 'x'")
		must(0, os.Mkdir(dir, 0o700))
		must(0, os.WriteFile(dir+"/a program", []byte("#!/bin/sh\nprintf '%s\\0' \"$(hostname)\" \"$PWD\" \"$V\" \"$@\"\ncat\n"), 0o700))
		must(0, os.WriteFile(dir+"/gompirun", must(os.ReadFile(gompirun)), 0o700))
		args := []string{"", "  ", `"'`, "$HOME", "*", ";", "a\nb", "\xff", "\n~."}
		value := strings.Join(args, "")
		data := make([]byte, 3<<20)
		rand.Read(data)
		command := launcher(dir+"/gompirun", append([]string{"-H", "ls1", "-wdir", dir, "-x", "V=" + value, "./a program"}, args...)...)
		got := startWithInput(t, bytes.NewReader(data), command...).ends(0)
		if want := strings.Join(slices.Concat([]string{"ls1", dir, value}, args, []string{string(data)}), "\x00"); got != want {
			t.Errorf("got %d bytes, want %d:\n%.200q\n%.200q", len(got), len(want), got, want)
		}
	})
}

func TestStaging(t *testing.T) {
	bothWays(t, func(t *testing.T, _ string, launcher func(string, ...string) []string) {
		private := must(os.MkdirTemp("/run", "only-on-lsh")) //nolint:usetesting // the other hosts see t.TempDir
		defer os.RemoveAll(private)
		start(t, "cp", gompirun, self, private).ends(0)
		program := []string{"-H", uneven, filepath.Join(private, filepath.Base(self)), "rank", "once"}
		before := must(filepath.Glob("/tmp/gompi-stage.*"))

		start(t, launcher(private+"/gompirun", program...)...).ends(1, "cannot start on host ls", "use --stage")
		start(t, launcher(gompirun, program...)...).ends(127, "not found on this host", "use --stage")
		for _, path := range []string{private + "/gompirun", gompirun} {
			checkResults(t, start(t, launcher(path, append([]string{"--stage"}, program...)...)...).ends(0))
		}
		if after := must(filepath.Glob("/tmp/gompi-stage.*")); len(after) > len(before) {
			t.Errorf("staging has left %q", after)
		}
	})
}

func TestEndings(t *testing.T) {
	bothWays(t, func(t *testing.T, client string, launcher func(string, ...string) []string) {
		begin := func() *run {
			return start(t, launcher(gompirun, "-H", uneven, self, "rank", "forever")...).await(ranks)
		}
		r := begin()
		for _, p := range survivors() {
			if line := strings.Join(p.args, " "); (p.args[0] == client || strings.Contains(line, "--internal-")) && strings.Contains(line, "forever") {
				t.Errorf("the job shows in the command line %q", line)
			}
		}
		must(0, syscall.Kill(find(t, "gompirun", "forever"), syscall.SIGINT))
		r.ends(128+2, "gompirun: job ended by signal 2 (SIGINT)\n")
		expectNoSurvivors(t)

		r = begin()
		must(0, syscall.Kill(find(t, client, "ls2"), syscall.SIGKILL))
		r.ends(1, "gompirun: lost host ls2: "+client+" was killed by signal 9")
		awaitNoSurvivors(t)

		r = begin()
		must(0, syscall.Kill(find(t, "gompirun", "forever"), syscall.SIGKILL))
		awaitNoSurvivors(t)
		_ = r.Wait()

		start(t, launcher(gompirun, "-H", uneven, "sh", "-c", `[ $GOMPI_RANK = 5 ] && exit 42; exec "$0" rank linger`, self)...).
			ends(42, "gompirun: rank 5 on ls2 exited with status 42\n")
		expectNoSurvivors(t)
	})
}

func TestAnUnreachableHostIsNamed(t *testing.T) {
	inLab(t)
	cut(t)
	start(t, "ip", "neigh", "flush", "all").ends(0) // so that ssh learns of it in seconds
	got := start(t, gompirun, "-H", uneven, "echo", "started").
		ends(1, "gompirun: cannot start on host ls2: ssh exited with status 255: ssh: connect to host ls2 port 22: ")
	if got != "" {
		t.Errorf("ranks have started: %q", got)
	}
}

// Slurm may mark ls2 as down for a while after this test, so it is the last.
func TestACutLinkEndsTheJob(t *testing.T) {
	bothWays(t, func(t *testing.T, _ string, launcher func(string, ...string) []string) {
		r := start(t, launcher(gompirun, "-x", "GOMPI_HEARTBEAT=4s", "-H", uneven, self, "rank", "forever")...).await(ranks)
		cut(t)
		r.ends(1, "gompirun: lost host ls2: no word from it for 4s\n")
		expectNoSurvivors(t)
	})
}
