package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// fakeRsh stands in for ssh. It runs the command here, but as a login would: in a fresh
// environment, in another directory, and after printing a banner. Some host names make it fail in
// particular ways.
const fakeRsh = `#!/bin/sh
host=$1; shift
case $host in
down) echo "rsh: connect to host down port 22: No route to host" >&2; exit 255;;
mute) exec sleep 100;;
noisy) exec yes "$(printf %1000s)";;
old) echo "gompi-agent protocol 0"; exec cat >/dev/null;;
bare*) # here, whatever lies in $HIDDEN is elsewhere
	read -r first
	{ printf '%s\n' "$first" | sed "s|$HIDDEN|/no/such|"; exec cat; } | "$0" a "$@"; exit;;
esac
printf 'Welcome to %s\nno newline' "$host"
cd /
exec env -i PATH=/usr/bin:/bin GORACE="$GORACE" TMPDIR="$TMPDIR" AT="$host" RSH_PID=$$ "$@"
`

var rsh string

func prepareHosts(dir string) {
	rsh = filepath.Join(dir, "rsh")
	check(os.WriteFile(rsh, []byte(fakeRsh), 0o700))
}

func across(t *testing.T, hosts string, args ...string) *job {
	return gompirun(t, append([]string{"--rsh", rsh, "-H", hosts}, args...)...)
}

// mentions checks that standard error is one message of gompirun's, with the given parts.
func (j *job) mentions(parts ...string) {
	j.t.Helper()
	got := j.stderr.String()
	for _, part := range parts {
		if !strings.Contains(got, part) || strings.Count(got, "gompirun: ") != 1 {
			j.t.Errorf("standard error is %q, want one message with %q", got, part)
		}
	}
}

func TestRanksOnSeveralHosts(t *testing.T) {
	t.Parallel()
	across(t, "a:2,localhost,b:3", "sh", "-c", `echo $GOMPI_RANK $GOMPI_LOCAL_RANK $AT $GOMPI_LOG $GOGC $PRIVATE`).
		after("export GOMPI_LOG=info GOGC=50 PRIVATE=here").ends(0).says("").
		prints("0 0 a info 50", "1 1 a info 50", "2 0 info 50 here", "3 0 b info 50", "4 1 b info 50", "5 2 b info 50")
	across(t, "a:2,localhost,b:3", "--map-by", "node", self, "role", "gather").ends(0).says("").prints(slices.Repeat([]string{"met"}, 6)...)
}

func TestArgumentsReachOtherHostsUnchanged(t *testing.T) {
	t.Parallel()
	program := writeFile(t, "a 'program", "#!/bin/sh\nprintf '%s\\0' \"$V\" \"$@\"\n", 0o700)
	args := []string{"", "  ", `"'`, "$HOME", "`id`", "*", ";", "a\nb", "\xff\xfe", "-n", strings.Repeat("x", 100_000)}
	value := strings.Join(args[:9], "")
	got := across(t, "a", append([]string{"-x", "V=" + value, program}, args...)...).ends(0).stdout.String()
	if want := value + "\x00" + strings.Join(args, "\x00") + "\x00"; got != want {
		t.Errorf("got %.100q, want %.100q", got, want)
	}
}

func TestFailuresOnOtherHosts(t *testing.T) {
	t.Parallel()
	across(t, "a,b", "sh", "-c", `[ $AT = a ] && exec sleep 100; exit 42`).ends(42).says("rank 1 on b exited with status 42")
	across(t, "a,b", self, "role", "lose-peer", "killed").ends(128 + 9).says("rank 1 on b was killed by signal 9 (SIGKILL)")
	across(t, "a,b", self, "role", "leave", "after", filepath.Join(t.TempDir(), "note")).ends(1).prints("true").
		says("rank 1 on b exited with status 0 without calling Init, while rank 0 needed it in Init")
	across(t, "a", "no-such-program").ends(127).says(`rank 0 on a could not start: "no-such-program": not found in PATH`)
}

func TestHostsThatCannotTakePart(t *testing.T) {
	t.Parallel()
	for host, why := range map[string]string{
		"down":  "rsh exited with status 255: rsh: connect to host down port 22: No route to host",
		"noisy": "the remote shell printed over 1 MiB without starting gompirun",
		"old":   `its gompirun speaks protocol "0" and this one "1": install the same release, or use --stage`,
	} {
		across(t, "localhost,a,"+host, "echo", "started").ends(1).prints().says("cannot start on host " + host + ": " + why)
	}
	gompirun(t, "--rsh", "/no/such/rsh", "-H", "a", "echo").ends(1).mentions("cannot start on host a: ", "/no/such/rsh")
}

func TestAHostThatNeverAnswers(t *testing.T) {
	t.Parallel()
	across(t, "mute", "echo").after("export GOMPI_INIT_TIMEOUT=300ms").ends(1).says("cannot start on host mute: no answer in 300ms")
	across(t, "a", "-x", "GOMPI_HEARTBEAT=soon", "echo").ends(1).mentions(`GOMPI_HEARTBEAT is "soon"`)
}

func TestInputAndOutputOnOtherHosts(t *testing.T) {
	data := make([]byte, 6<<20) // with a run of zeros longer than any line
	_, _ = rand.NewChaCha8([32]byte{}).Read(data[:1<<20])
	j := across(t, "a:2,b", "cat")
	j.Stdin = bytes.NewReader(data)
	if got := j.ends(0).stdout.Bytes(); !bytes.Equal(got, data) {
		t.Errorf("%d bytes went in, and %d different ones came out", len(data), len(got))
	}

	j = across(t, "a,b", self, "role", "lines")
	j.Stderr = j.Stdout
	var want []string
	for _, n := range lineLengths {
		want = append(want, strings.Repeat("a", n), strings.Repeat("b", n))
	}
	j.ends(0).prints(want...)

	j = across(t, "a,b", "sh", "-c", `[ $AT = b ] || { printf 'name? '; read name; echo "hello $name"; }`)
	input := must(j.StdinPipe())
	j.start().readUntil("name? ")
	must(fmt.Fprintln(input, "Ada"))
	j.ends(0).prints("hello Ada")
}

func TestSignalsReachOtherHosts(t *testing.T) {
	t.Parallel()
	j := across(t, "a,localhost", self, "role", "signals").start()
	pids := j.readPIDs(2)
	check(j.Process.Signal(syscall.SIGTERM))
	j.ends(128+15).prints("got 15", "got 15").says("job ended by signal 15 (SIGTERM)")
	expectGone(t, pids)
}

func TestAStalledReaderDelaysNoCommand(t *testing.T) {
	t.Parallel()
	j := across(t, "a,b", "sh", "-c", `echo $$; until [ -e "$0" ]; do sleep 0.05; done; exec yes`)
	cue := filepath.Join(t.TempDir(), "cue")
	j.Args = append(j.Args, cue)
	pids := j.start().readPIDs(2)
	check(os.WriteFile(cue, nil, 0o600))
	j.readUntil(strings.Repeat("y\n", 1000))
	j.live = nil
	check(j.Process.Signal(syscall.SIGINT))
	j.ends(128 + 2)
	expectGone(t, pids)
}
