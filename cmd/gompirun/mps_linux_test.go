package main

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// asClient starts a rank's script. It fails unless the mock daemon is ready, and registers with it.
const asClient = `cd "$CUDA_MPS_PIPE_DIRECTORY" && [ -e ready ] && : >client.$$ || exit 99; `

// cleanQuit is the journal of a daemon that got no signal, and was told to quit after its clients
// had ended.
const cleanQuit = "quit with 0 clients\n"

// An mpsJob is a job with --mps and mock daemons.
type mpsJob struct {
	*job
	journals string
}

type mockDaemon struct {
	pid, server int
	dir, events string
}

func withMPS(t *testing.T, hosts, text string, options ...string) mpsJob {
	journals := t.TempDir()
	args := slices.Concat([]string{"--mps", "-x", "PATH=" + mpsPath, "-x", "MPS_JOURNALS=" + journals}, options, []string{"/bin/sh", "-c", text})
	j := across(t, hosts, args...)
	j.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "CUDA_") })
	return mpsJob{j, journals}
}

func (j mpsJob) daemons() (all []mockDaemon) {
	for _, path := range must(filepath.Glob(filepath.Join(j.journals, "*.journal"))) {
		var d mockDaemon
		first, events, _ := strings.Cut(string(must(os.ReadFile(path))), "\n")
		must(fmt.Sscanf(first, "%d %d %q", &d.pid, &d.server, &d.dir))
		d.events = events
		all = append(all, d)
	}
	return all
}

func (d mockDaemon) isGone() bool {
	_, err := os.Lstat(d.dir)
	return os.IsNotExist(err) && state(d.pid) == "Z" && state(d.server) == "Z"
}

// leftNothing checks that all daemons, servers and directories are gone.
func (j mpsJob) leftNothing() {
	j.t.Helper()
	for _, d := range j.daemons() {
		if !d.isGone() {
			j.t.Errorf("something is left of %+v", d)
		}
	}
}

// awaitCleanUp waits for that, for a job in which the clean-up may outlast gompirun.
func (j mpsJob) awaitCleanUp() {
	j.t.Helper()
	for _, d := range j.daemons() {
		eventually(j.t, fmt.Sprintf("nothing is left of %+v", d), d.isGone)
	}
}

// quitCleanly checks that there were n daemons, which all quit after their ranks and left nothing.
func (j mpsJob) quitCleanly(n int) {
	j.t.Helper()
	j.leftNothing()
	if all := j.daemons(); len(all) != n || slices.ContainsFunc(all, func(d mockDaemon) bool { return d.events != cleanQuit }) {
		j.t.Errorf("the daemons are %+v, want %d that quit after their ranks", all, n)
	}
}

func TestMPSOnEachHost(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "a:2,localhost,b", asClient+`stat -c "%a $PWD" ..`)
	lines := slices.Compact(sortedLines(&j.ends(0).says("").stdout))
	j.quitCleanly(3)
	for _, d := range j.daemons() {
		if !slices.Contains(lines, "700 "+d.dir+"/pipe") {
			t.Errorf("no rank saw %s as a private directory: %q", d.dir, lines)
		}
	}
}

func TestMPSEnvironment(t *testing.T) {
	t.Parallel()
	const show = asClient + `echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_MAX_CONNECTIONS $(grep -o '^CUDA_[A-Z_]*' environ | sort)`
	const daemonHas = " CUDA_MPS_LOG_DIRECTORY CUDA_MPS_PIPE_DIRECTORY"
	logs := t.TempDir()
	j := withMPS(t, "localhost", show, "-n", "1", "-env", "CUDA_DEVICE_MAX_CONNECTIONS=32", "-env", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=10")
	j.Args = append(j.Args, ":", "-n", "1", "sh", "-c", show)
	j.Env = append(j.Env, "CUDA_VISIBLE_DEVICES=2,3", "CUDA_MPS_PIPE_DIRECTORY=/no/such", "CUDA_MPS_LOG_DIRECTORY="+logs)
	j.ends(0).prints("2,3 32"+daemonHas, "2,3 8"+daemonHas).
		says(`on HOST: --mps starts its own daemon, and ignores CUDA_MPS_PIPE_DIRECTORY="/no/such"`)
	j.quitCleanly(1)
	if !slices.Equal(must(filepath.Glob(logs+"/*")), []string{logs + "/control.log"}) {
		t.Error("the log was not kept in the user's directory")
	}
}

func TestMPSWithATMPDIRTooLongForSockets(t *testing.T) {
	t.Parallel()
	long := filepath.Join(t.TempDir(), strings.Repeat("x", 100))
	check(os.Mkdir(long, 0o700))
	j := withMPS(t, "localhost", asClient)
	j.Env = append(j.Env, "TMPDIR="+long)
	j.ends(0).says("")
	j.quitCleanly(1)
}

func TestMPSQuitsAfterTheRanks(t *testing.T) {
	t.Parallel()
	const waits = asClient + "echo $$; exec sleep 100"
	signalled := func(sig syscall.Signal) func(*testing.T, string) mpsJob {
		return func(t *testing.T, hosts string) mpsJob {
			if sig == syscall.SIGHUP && signal.Ignored(sig) {
				t.Skip("under nohup, gompirun ignores SIGHUP")
			}
			j := withMPS(t, hosts, waits)
			j.start().readPIDs(2)
			check(syscall.Kill(-j.Process.Pid, sig))
			if sig == syscall.SIGKILL {
				j.ends(-1)
				j.awaitCleanUp()
			} else {
				j.ends(128 + int(sig))
			}
			return j
		}
	}
	for name, run := range map[string]func(*testing.T, string) mpsJob{
		"SIGINT": signalled(syscall.SIGINT), "SIGTERM": signalled(syscall.SIGTERM),
		"SIGHUP": signalled(syscall.SIGHUP), "SIGKILL": signalled(syscall.SIGKILL),
		"a rank fails": func(t *testing.T, hosts string) mpsJob {
			j := withMPS(t, hosts, asClient+"exit 7")
			j.ends(7)
			return j
		},
		"a rank cannot start": func(t *testing.T, hosts string) mpsJob {
			j := withMPS(t, hosts, "", "-wdir", "/no/such")
			j.ends(1).mentions("could not start")
			return j
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, "localhost:2").quitCleanly(1)
			run(t, "localhost,a").quitCleanly(2)
		})
	}
}

func TestMPSOutlastsWhatRanksLeaveBehind(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "localhost", asClient+`trap '' TERM; setsid sleep 100 & : >client.$!`)
	j.ends(0).says("")
	j.quitCleanly(1)
}

func TestMPSAndCtrlC(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "localhost", asClient+"echo $$; exec sleep 100")
	keyboard := j.onTerminal()
	j.readPIDs(1)
	must(keyboard.WriteString("\x03"))
	j.ends(128 + 2)
	j.quitCleanly(1)
}

func TestMPSAndTheTimeout(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "localhost", asClient+"exec sleep 100", "--timeout", "300ms")
	j.ends(124)
	j.leftNothing() // on a busy machine, the daemon may not have been ready by then
}

func TestMPSWhenOurOwnProcessesAreKilled(t *testing.T) {
	t.Parallel()
	start := func(hosts string) (j mpsJob, runner int) {
		j = withMPS(t, hosts, asClient+`[ $GOMPI_RANK = 0 ] && echo $PPID && exec sleep 100; exit 0`)
		return j, j.start().readPIDs(1)[0]
	}
	for _, c := range []struct {
		hosts  string
		levels int // how far the victim is above the process that started rank 0
		status int
	}{
		{"localhost", 0, 128 + 9}, // the supervisor
		{"a", 0, 1},               // an agent's child process
		{"a", 1, 1},               // an agent's parent process
		{"localhost,a", 0, 1},     // the child process of this host's agent
	} {
		j, victim := start(c.hosts)
		for range c.levels {
			victim = parent(victim)
		}
		check(syscall.Kill(victim, syscall.SIGKILL))
		j.ends(c.status)
		j.awaitCleanUp()
	}

	// The supervisor's parent kills this host's agent too. The other host has finished by then, since
	// it would otherwise be killed in the same way, being on this machine.
	j, runner := start("localhost,a")
	eventually(t, "the other host has finished", func() bool { return slices.ContainsFunc(j.daemons(), mockDaemon.isGone) })
	check(syscall.Kill(parent(parent(runner)), syscall.SIGKILL))
	j.ends(128 + 9)
	j.leftNothing()
}

func TestMPSWhenTheLauncherFallsSilent(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "a", asClient+"echo $RSH_PID; exec sleep 100", "-x", "GOMPI_HEARTBEAT=2s")
	supervisor := parent(j.start().readPIDs(1)[0])
	check(syscall.Kill(supervisor, syscall.SIGSTOP))
	j.awaitCleanUp()
	check(syscall.Kill(supervisor, syscall.SIGCONT))
	j.ends(1).mentions("lost host a")
	j.quitCleanly(1)
}

func TestAnMPSDaemonThatCannotStart(t *testing.T) {
	t.Parallel()
	const notFound = ": --mps needs nvidia-cuda-mps-control, which is not in PATH: it comes with NVIDIA's driver"
	withMPS(t, "localhost", "echo started", "-x", "PATH=/no/such").ends(1).prints().says("on HOST" + notFound)
	withMPS(t, "a", "echo started", "-x", "PATH=/no/such").ends(1).prints().says("on a" + notFound)

	broken := writeFile(t, mpsControl, "", 0o600)
	withMPS(t, "a", "echo started", "-x", "PATH="+filepath.Dir(broken)).ends(1).prints().
		mentions("on a: cannot start the MPS daemon: ", "permission denied")

	j := withMPS(t, "localhost", "echo started")
	j.Env = append(j.Env, "TMPDIR=/no/such")
	j.ends(1).prints().mentions("cannot create a directory for the MPS daemon: mkdir /no/such/")

	j = withMPS(t, "localhost,a,b", "echo started", "-x", "MPS_FAULT=fails@b")
	j.ends(1).prints().says("on b: the MPS daemon exited with status 3 before it was ready:\n  cannot go on\n  no driver")
	j.leftNothing()
}

func TestASignalEndsTheWaitForAnMPSDaemon(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "localhost", "echo started", "-x", "MPS_FAULT=mute")
	j.start()
	eventually(t, "the daemon runs", func() bool { return len(j.daemons()) == 1 })
	check(j.Process.Signal(syscall.SIGINT))
	j.ends(128 + 2).prints().says("job ended by signal 2 (SIGINT)")
	j.leftNothing()
}

func TestAnMPSDaemonThatDoesNotQuitIsKilled(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "localhost,a", asClient, "-x", "MPS_FAULT=deaf")
	j.ends(0).says("")
	j.quitCleanly(2)
}

func TestAnMPSDaemonThatDiesIsReported(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "a", asClient+"echo $$; read line")
	input := must(j.StdinPipe())
	j.start().readPIDs(1)
	d := j.daemons()[0]
	check(syscall.Kill(d.pid, syscall.SIGKILL))
	awaitExit(d.pid)
	if state(d.server) == "Z" {
		t.Error("the server did not outlast the rank")
	}
	must(fmt.Fprintln(input))
	j.ends(0).says("on a: the MPS daemon was killed by signal 9 (SIGKILL) during the job")
	j.leftNothing()
}

func TestDryRunWithMPS(t *testing.T) {
	t.Parallel()
	j := withMPS(t, "a", "p", "--dry-run")
	j.ends(0).says("").prints("HOST  VIA  RANKS  PROGRAM", "a     rsh  0      /bin/sh -c p", "Each host runs a private MPS daemon for the job.")
	j.quitCleanly(0)
}
