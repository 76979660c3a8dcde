package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestEnvironmentReplacesAnOuterJobs(t *testing.T) {
	t.Parallel()
	j := gompirun(t, "-n", "3", "env")
	j.Env = []string{"PATH=" + os.Getenv("PATH"), "GOMPI_RANK=9", "GOMPI_SIZE=10", "GOMPI_LOCAL_RANK=9", "LOCAL_RANK=9", "GOMPI_RANKING=\xff"}
	got := slices.DeleteFunc(sortedLines(&j.ends(0).says("").stdout), func(v string) bool {
		return !strings.Contains(v, "_RANK") && !strings.Contains(v, "_SIZE")
	})
	var want []string
	for _, rank := range []string{"0", "1", "2"} {
		want = append(want, "GOMPI_RANK="+rank, "GOMPI_LOCAL_RANK="+rank, "LOCAL_RANK="+rank, "GOMPI_SIZE=3", "GOMPI_RANKING=\xff")
	}
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAProgramsOwnLocalRankStays(t *testing.T) {
	t.Parallel()
	script(t, 2, "echo $LOCAL_RANK", "-x", "LOCAL_RANK=5").ends(0).prints("5", "5")
}

func TestGOMAXPROCS(t *testing.T) {
	const show = "echo $GOMAXPROCS"
	runtime.SetDefaultGOMAXPROCS() // whatever the tests were started with
	all := runtime.GOMAXPROCS(0)
	script(t, 1, show).ends(0).prints(strconv.Itoa(all))
	many := runtime.NumCPU() + 1
	script(t, many, show).ends(0).prints(slices.Repeat([]string{"1"}, many)...)
	script(t, 2, show).after("export GOMAXPROCS=7").ends(0).prints("7", "7")
}

func TestArgumentsArriveUnchanged(t *testing.T) {
	t.Parallel()
	program := writeFile(t, "a program", "#!/bin/sh\nprintf '%s\\0' \"$@\"\n", 0o700)
	args := []string{"-n", "", "  ", `"'`, "$HOME", "*", ";", "a\nb", "\xff\xfe", "--help", "--", strings.Repeat("x", 100_000)}
	got := gompirun(t, append([]string{"-n", "1", program}, args...)...).ends(0).stdout.String()
	if want := strings.Join(args, "\x00") + "\x00"; got != want {
		t.Errorf("got %.100q, want %.100q", got, want)
	}
}

func TestInheritedDescriptorsReachTheRanks(t *testing.T) {
	t.Parallel()
	j := script(t, 1, "cat <&3")
	j.ExtraFiles = []*os.File{must(os.Open(writeFile(t, "input", "three", 0o600)))}
	defer j.ExtraFiles[0].Close()
	j.ends(0).prints("three")
}

// writeFile has a child write the file: while we held it open for writing, a
// parallel test's fork could keep it from being executed.
func writeFile(t *testing.T, name, text string, mode os.FileMode) string {
	path := filepath.Join(t.TempDir(), name)
	j := command(t, "tee", path)
	j.Stdin = strings.NewReader(text)
	j.ends(0)
	check(os.Chmod(path, mode))
	return path
}

func TestProgramsThatCannotRun(t *testing.T) {
	t.Parallel()
	plain := writeFile(t, "plain", "#!/bin/sh\n", 0o600)
	for _, c := range []struct {
		program, setup string
		status         int
		why            string
	}{
		{"no-such-program", "", 127, "not found in PATH"},
		{"main.go", "", 127, "build it first"},
		{"", "", 127, "not found in PATH"},
		{"./no-such-program", "", 127, "no such file"},
		{"plain", "cd " + strconv.Quote(filepath.Dir(plain)), 127, `write "./plain"`},
		{writeFile(t, "orphan", "#!/no/such/shell\n", 0o700), "", 127, "interpreter"},
		{plain, "", 126, "permission denied"},
		{"plain", "PATH=" + strconv.Quote(filepath.Dir(plain)), 126, "permission denied"},
		{t.TempDir(), "", 126, "is a directory"},
		{writeFile(t, "junk", "junk", 0o700), "", 126, "neither a program"},
	} {
		got := gompirun(t, "-n", "4", c.program).after(c.setup).ends(c.status).stderr.String()
		if !strings.HasPrefix(got, "gompirun: rank 0 on ") || !strings.Contains(got, c.why) || strings.Count(got, "\n") != 1 {
			t.Errorf("%q: got %q, want one line with %q", c.program, got, c.why)
		}
	}
}

func TestManyRanksUnderADescriptorLimit(t *testing.T) {
	ranks := scaled(256, 32)
	limit := fmt.Sprint("ulimit -n ", 4*ranks) // soft and hard
	role(t, ranks, "sum").after(limit).ends(0).says("").prints(slices.Repeat([]string{strconv.Itoa(ranks * (ranks + 1) / 2)}, ranks)...)
	script(t, 400, "echo started").after("ulimit -n 1024").ends(1).prints().
		says("400 ranks need 1232 open files, but the limit is 1024: raise it with ulimit -n")
}

func TestRanksMayInitAgainAfterClose(t *testing.T) {
	t.Parallel()
	role(t, 3, "again").ends(0).says("").prints(slices.Repeat([]string{"6"}, 9)...)
}
