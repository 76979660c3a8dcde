package launch

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// becomeSubreaper makes this process the parent of any descendant that loses its
// own, so that none can slip away. It reports whether that worked.
func becomeSubreaper() bool { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil }

// rankAttributes has the kernel kill a rank even if the launcher and the
// supervisor are killed together.
func rankAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// mpsAttributes puts the MPS daemon in a session of its own, by which it and its server are told
// apart from the ranks' processes. If the launcher and the supervisor are killed together, it gets
// SIGTERM and not SIGKILL, since nothing else is left that could end its server.
func mpsAttributes() (*syscall.SysProcAttr, error) {
	return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}, nil
}

// ownExecutable names this very file even if it has since been replaced.
func ownExecutable() (string, error) {
	const path = "/proc/self/exe"
	_, err := os.Stat(path)
	return path, err
}

// nameProcess sets the name that ps and top show, as best it can.
func nameProcess(name string) { _ = os.WriteFile("/proc/self/comm", []byte(name), 0) }

// allProcesses returns nothing if /proc is missing, or belongs to another PID
// namespace, whose numbers would name the wrong processes.
func allProcesses() []process {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := os.ReadFile("/proc/" + entry.Name() + "/stat")
		if err != nil {
			continue
		}
		// The fields follow the command's name, which may hold anything.
		fields := string(stat[bytes.LastIndexByte(stat, ')')+1:])
		p, state := process{pid: pid}, ""
		if _, err := fmt.Sscan(fields, &state, &p.parent, &p.group, &p.session); err == nil {
			all = append(all, p)
		}
	}
	return all
}
