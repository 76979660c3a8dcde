package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// processTrees starts a job on hosts a and b. Each prints the process ID of the remote shell, which
// has become the agent's parent process, and then those of processTree. It returns the IDs by host.
func processTrees(t *testing.T, options ...string) (j *job, a, b []int) {
	j = across(t, "a,b", append(options, "sh", "-c", strings.Replace(processTree, "echo $PPID", "echo $GOMPI_RANK $RSH_PID $PPID", 1))...).start()
	a, b = j.readPIDs(1), j.readPIDs(1)
	if a[0] == 1 {
		a, b = b, a
	}
	return j, a[1:], b[1:]
}

func TestNothingSurvivesOnAnyHost(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(j *job, b []int){
		"the launcher is killed": func(j *job, _ []int) {
			check(j.Process.Kill())
			j.ends(-1)
		},
		"a remote shell is killed": func(j *job, b []int) {
			check(syscall.Kill(b[0], syscall.SIGKILL))
			j.ends(1).says("lost host b: rsh was killed by signal 9 (SIGKILL)")
		},
		"an agent is killed": func(j *job, b []int) {
			check(syscall.Kill(b[1], syscall.SIGKILL))
			j.ends(1).mentions("lost host b: rsh exited with status 137", "killed by signal 9")
		},
		"an agent is told to end": func(j *job, b []int) {
			check(syscall.Kill(b[0], syscall.SIGTERM))
			j.ends(128 + 15).says("job ended by signal 15 (SIGTERM) on b")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j, a, b := processTrees(t)
			end(j, b)
			awaitState(t, "Z", slices.Concat(a, b)...)
		})
	}
}

func TestASilentHostIsLost(t *testing.T) {
	t.Parallel()
	j, a, b := processTrees(t, "-x", "GOMPI_HEARTBEAT=2s", "--keep-going")
	check(syscall.Kill(b[1], syscall.SIGSTOP))
	awaitState(t, "Z", b[0])
	check(syscall.Kill(b[1], syscall.SIGCONT))
	awaitState(t, "Z", b...)
	awaitState(t, "S", a[2]) // the other host goes on
	check(syscall.Kill(-a[2], syscall.SIGKILL))
	const loss = "gompirun: lost host b: no word from it for 2s"
	if got := j.ends(1).stderr.String(); !strings.HasSuffix(got, loss+"\n") {
		t.Errorf("standard error is %q", got)
	}
	expectGone(t, a)
}

func TestAgentsOutliveASilentLauncherOnlyBriefly(t *testing.T) {
	t.Parallel()
	j, a, b := processTrees(t, "-x", "GOMPI_HEARTBEAT=2s")
	supervisor := parent(a[0])
	check(syscall.Kill(supervisor, syscall.SIGSTOP))
	awaitState(t, "Z", slices.Concat(a, b)...)
	check(syscall.Kill(supervisor, syscall.SIGCONT))
	j.ends(1).mentions("lost host ", "no word from the launcher for 1.5s")
}

func parent(pid int) (ppid int) {
	stat := string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))))
	must(fmt.Sscan(stat[strings.LastIndexByte(stat, ')')+3:], &ppid))
	return ppid
}

func TestSuspendOnOtherHosts(t *testing.T) {
	t.Parallel()
	j := across(t, "a,b", "sh", "-c", "echo $$; exec sleep 100").start()
	all := append(j.readPIDs(2), j.Process.Pid)
	check(j.Process.Signal(syscall.SIGTSTP))
	awaitState(t, "T", all...)
	check(j.Process.Signal(syscall.SIGCONT))
	awaitState(t, "S", all...)
	j.liveFile.Close()
	check(j.Process.Signal(syscall.SIGTERM))
	j.ends(128 + 15)
}

func TestStagingTheLauncher(t *testing.T) {
	t.Parallel()
	staging := t.TempDir()
	run := func(hosts string, options ...string) *job {
		j := across(t, hosts, append(options, "sh", "-c", `case $(readlink /proc/$PPID/exe) in "$TMPDIR"/*) echo $AT copied;; *) echo $AT found; esac`)...)
		j.Env = append(os.Environ(), "HIDDEN="+filepath.Dir(self), "TMPDIR="+staging)
		return j
	}
	run("bare").ends(1).mentions("cannot start on host bare: gompirun is neither at ", "use --stage")
	run("bare,b", "--stage").ends(0).says("").prints("a copied", "b found")
	if left := must(os.ReadDir(staging)); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}
