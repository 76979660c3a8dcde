package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// onOneHostAndOnTwo runs a test as it is, and again with its options putting ranks elsewhere.
func onOneHostAndOnTwo(t *testing.T, test func(t *testing.T, run func(args ...string) *job)) {
	t.Parallel()
	t.Run("here", func(t *testing.T) { test(t, func(args ...string) *job { return gompirun(t, args...) }) })
	t.Run("away", func(t *testing.T) { test(t, func(args ...string) *job { return across(t, "a,b", args...) }) })
}

func TestVariablesAndSeveralPrograms(t *testing.T) {
	onOneHostAndOnTwo(t, func(_ *testing.T, run func(...string) *job) {
		const show = `echo "$0 $GOMPI_RANK/$GOMPI_SIZE $A|$B|$C|$D"`
		run("--allow-run-as-root", "-x", "A", "-x", "B=$b;'*", "-genv", "C", "c=1", "-genv", "D=d", "-x", "GOMPI_RANK=9",
			"-n", "1", "sh", "-c", show, "first", ":", "-n", "2", "-env", "C", "", "sh", "-c", show, "second").
			after("export A='a  a'").ends(0).says("").
			prints("first 0/3 a  a|$b;'*|c=1|d", "second 1/3 a  a|$b;'*||d", "second 2/3 a  a|$b;'*||d")
		run("-n", "2", "--", "echo", "x", ":", "y").ends(0).prints("x : y", "x : y")
	})
}

func TestWorkingDirectory(t *testing.T) {
	onOneHostAndOnTwo(t, func(t *testing.T, run func(...string) *job) {
		start := must(filepath.EvalSymlinks(filepath.Dir(writeFile(t, "where", "#!/bin/sh\npwd -P\n", 0o700))))
		other := filepath.Join(start, "a $dir")
		check(os.Mkdir(other, 0o700))
		in := func(args ...string) *job {
			j := run(args...)
			j.Dir = start
			return j
		}
		in("-n", "2", "./where").ends(0).says("").prints(start, start)
		in("-wdir", "a $dir", "-n", "1", "./where", ":", "-n", "1", "printenv", "PWD", ":", "-wdir", "/", "-n", "1", "pwd").ends(0).prints(other, other, "/")
		in("-x", "PATH="+start, "-n", "1", "where").ends(0).prints(start)
		in("-wdir", "/no/such/dir", "-n", "1", "pwd").ends(1).prints().mentions(`could not start: directory "/no/such/dir": no such file`)
	})
}

func TestOutputFiles(t *testing.T) {
	onOneHostAndOnTwo(t, func(t *testing.T, run func(...string) *job) {
		dir := filepath.Join(t.TempDir(), "new", "logs")
		run("--output-filename", dir, "-l", "-n", "2", "sh", "-c", "echo out$GOMPI_RANK; printf err >&2").ends(0).prints("[0] out0", "[1] out1")
		for name, want := range map[string]string{"rank.0/stdout": "out0\n", "rank.1/stdout": "out1\n", "rank.1/stderr": "err"} {
			if got := string(must(os.ReadFile(filepath.Join(dir, name)))); got != want {
				t.Errorf("%s holds %q, want %q", name, got, want)
			}
		}
		run("--output-filename", os.DevNull, "-n", "2", "echo").ends(1).prints().mentions("cannot keep the ranks' output")
	})
}

func TestKeepGoing(t *testing.T) {
	onOneHostAndOnTwo(t, func(t *testing.T, run func(...string) *job) {
		t.Parallel()
		// Without the option, SIGTERM would come after a second.
		j := run("--keep-going", "-n", "3", "sh", "-c", `case $GOMPI_RANK in 0) sleep 1.5; echo survived; exit 5;; 2) exit 7;; esac`)
		lines := strings.Split(j.ends(7).prints("survived").stderr.String(), "\n")
		if len(lines) != 3 || lines[0] != lines[1]+"; the others go on" || !strings.HasPrefix(lines[1], "gompirun: rank 2 on ") {
			t.Errorf("standard error is %q", lines)
		}
		run("--keep-going", "-n", "2", self, "role", "abort", "9").ends(9).mentions("called Abort(9)")
	})
}
