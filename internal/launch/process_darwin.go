package launch

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// becomeSubreaper reports false: macOS gives every orphan to launchd, and only
// its session still marks it as the job's.
func becomeSubreaper() bool { return false }

func rankAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func mpsAttributes() (*syscall.SysProcAttr, error) {
	return nil, errors.New("--mps needs Linux, and this host runs macOS")
}

func ownExecutable() (string, error) { return os.Executable() }

func nameProcess(string) {}

func allProcesses() []process {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	var all []process
	for i := range infos {
		pid := int(infos[i].Proc.P_pid)
		if session, err := unix.Getsid(pid); err == nil && pid > 0 {
			all = append(all, process{pid, int(infos[i].Eproc.Ppid), int(infos[i].Eproc.Pgid), session})
		}
	}
	return all
}
