package launch

import (
	"os"
	"runtime"
	"sync"
	"syscall"
)

// keepsSession reports whether the child process stays in its parent's session, and leads only a
// process group. PBS accounts for, suspends and kills the sessions that it has started, and would miss
// ranks in another. With a terminal, job control would stop a rank that reads it. On macOS, only the
// session shows which orphans are the job's.
var keepsSession = sync.OnceValue(func() bool {
	if runtime.GOOS != "linux" || os.Getenv("PBS_JOBID") == "" {
		return false
	}
	terminal, err := os.Open("/dev/tty")
	if err == nil {
		terminal.Close()
	}
	return err != nil
})

func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: !keepsSession(), Setpgid: keepsSession()}
}

// shellAttributes keeps the signals for the job's session from a remote shell, which must outlast its
// host's ranks.
func shellAttributes(h Host) *syscall.SysProcAttr {
	leaves := h.isRemote() && keepsSession()
	return &syscall.SysProcAttr{Setsid: leaves, Setpgid: !leaves}
}
