//go:build linux

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/numa"
)

// state returns a process's state letter, with "Z" for one that is gone.
func state(pid int) string {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "Z"
	}
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))[0]
}

func awaitState(t *testing.T, want string, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, fmt.Sprintf("process %d is in state %s", pid, want), func() bool { return state(pid) == want })
	}
}

// processTree prints the process IDs of the supervisor, the rank, its child, and a
// daemon that has left both its parent and the session.
const processTree = `trap '' TERM HUP
	sleep 100 & child=$!
	daemon=$(setsid sh -c 'sleep 100 >/dev/null & echo $!')
	echo $PPID $$ $child $daemon; wait`

func TestNothingSurvivesTheLauncher(t *testing.T) {
	t.Parallel()
	j := script(t, 3, processTree).start()
	pids := j.readPIDs(3)
	check(syscall.Kill(-j.Process.Pid, syscall.SIGKILL))
	j.ends(-1)
	awaitState(t, "Z", pids...)
}

func TestNothingSurvivesTheSupervisor(t *testing.T) {
	t.Parallel()
	j := script(t, 3, processTree).after("sleep 100 >/dev/null 2>&1 & echo $!").start()
	bystander := j.readPIDs(1)[0]
	pids := j.readPIDs(3)
	check(syscall.Kill(pids[0], syscall.SIGKILL))
	j.ends(128 + 9).says("the job's supervisor on HOST was killed by signal 9 (SIGKILL)")
	expectGone(t, pids)
	if state(bystander) == "Z" {
		t.Fatal("a child that the launcher had before the job was killed with it")
	}
	check(syscall.Kill(bystander, syscall.SIGKILL))
}

func TestRanksDoNotSurviveBoth(t *testing.T) {
	t.Parallel()
	j := script(t, 1, "echo $PPID $$; exec sleep 100").start()
	pids := j.readPIDs(1)
	check(j.Process.Signal(syscall.SIGSTOP))
	awaitState(t, "T", j.Process.Pid)
	check(syscall.Kill(pids[0], syscall.SIGKILL))
	check(j.Process.Kill())
	j.ends(-1)
	awaitState(t, "Z", pids...)
}

func TestSuspendAndResume(t *testing.T) {
	t.Parallel()
	j := script(t, 2, "echo $$; exec sleep 100").start()
	all := append(j.readPIDs(2), j.Process.Pid)
	check(j.Process.Signal(syscall.SIGTSTP))
	awaitState(t, "T", all...)
	check(j.Process.Signal(syscall.SIGCONT))
	awaitState(t, "S", all...)
	check(j.Process.Signal(syscall.SIGTERM))
	j.ends(128 + 15)
}

func TestAFullDiskFailsTheJob(t *testing.T) {
	t.Parallel()
	script(t, 2, "echo x").after("exec >/dev/full").ends(1).
		says("job ended because its output is being lost: write /dev/stdout: no space left on device")
}

func TestBinding(t *testing.T) {
	t.Parallel()
	cpus := backoff.Cores()
	node := numa.OfCPU(cpus[0])
	cpus = slices.DeleteFunc(cpus, func(cpu int) bool { return numa.OfCPU(cpu) != node })
	if len(cpus) < 2 {
		t.Skip("needs two CPUs of one NUMA node")
	}
	a, b := strconv.Itoa(cpus[0]), strconv.Itoa(cpus[len(cpus)-1])
	on := func(list string, ranks int, binding string) *job {
		const show = `set -- $(grep Cpus_allowed_list /proc/$$/status); echo $2 $GOMAXPROCS`
		j := script(t, ranks, show, "--bind-to", binding)
		return command(t, "taskset", append([]string{"-c", list}, j.Args...)...).ends(0)
	}
	on(a+","+b, 4, "core").prints(a+" 1", b+" 1", a+" 1", b+" 1")
	on(b, 2, "core").prints(b+" 1", b+" 1")
	on(b, 1, "none").prints(b + " 1")
	both, _, _ := strings.Cut(on(a+","+b, 1, "core").stdout.String(), " ")
	if both != a+","+b && both != a+"-"+b {
		t.Errorf("a lone rank is bound to %s", both)
	}
	on(a+","+b, 2, "none").prints(slices.Repeat([]string{both + " 1"}, 2)...)
}

// onTerminal starts j as the session of a new terminal, and returns its keyboard.
func (j *job) onTerminal() *os.File {
	master := must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	j.t.Cleanup(func() { master.Close() })
	var number uint32
	check(must(master.SyscallConn()).Control(func(fd uintptr) {
		check(unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0))
		number = must(unix.IoctlGetUint32(int(fd), unix.TIOCGPTN))
	}))
	slave := must(os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0))
	defer slave.Close()
	check(master.SetReadDeadline(time.Now().Add(hangTimeout)))
	j.Stdin, j.Stdout, j.Stderr, j.live = slave, slave, slave, bufio.NewReader(master)
	j.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	check(j.Start())
	return master
}

func TestTerminalInputAndCtrlC(t *testing.T) {
	t.Parallel()
	j := script(t, 1, `[ -t 0 ] && printf 'name? '; read name; echo "hello $name"; exec "$0" role signals`)
	j.Args = append(j.Args, self)
	keyboard := j.onTerminal()
	j.readUntil("name? ")
	must(keyboard.WriteString("Ada\n"))
	j.readUntil("hello Ada\r\n")
	j.readPIDs(1)
	must(keyboard.WriteString("\x1a\x03")) // no shell could undo a Ctrl-Z here, so it does nothing
	if got := j.ends(128 + 2).stdout.String(); strings.Count(got, "got 2\r\n") != 1 {
		t.Errorf("the terminal shows %q", got)
	}
}

func TestABackgroundJobLeavesTheTerminalToTheShell(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("needs bash")
	}
	j := command(t, "bash", "-c", `set -m
		"$0" -n 1 sh -c 'echo reading; read x; echo "rank has $x"' &
		read first; read x; echo "shell has $x"; fg >/dev/null`, launcher)
	keyboard := j.onTerminal()
	j.readUntil("reading")
	must(keyboard.WriteString("one\ntwo\n"))
	j.readUntil("shell has two")
	must(keyboard.WriteString("three\n"))
	j.readUntil("rank has three")
	j.ends(0)
}
