package launch

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

const foregroundPoll = 100 * time.Millisecond

// inputForRanks returns the descriptor that rank 0 is to read.
//
// That is normally the launcher's own standard input, so nothing is consumed
// unless rank 0 asks for it. A terminal works as well, since job control does
// not apply to the ranks' session. For the same reason a job started in the
// background would take the shell's input: it gets a pipe, which is fed only
// once the launcher is in the foreground. So does a job whose input is relayed,
// since the relay reads on while the job is stopped.
func inputForRanks(forwarded bool) (uintptr, error) {
	if !inBackground() && (!forwarded || !term.IsTerminal(syscall.Stdin)) {
		return uintptr(syscall.Stdin), nil
	}
	r, w, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	go func() {
		defer r.Close()
		defer w.Close()
		feedInForeground(w)
	}()
	return r.Fd(), nil
}

func feedInForeground(w *os.File) {
	buf := make([]byte, 4096)
	for {
		// A read left waiting would stop the launcher when it next moves to the background.
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(syscall.Stdin), Events: unix.POLLIN}}, -1)
		if ready <= 0 || inBackground() {
			time.Sleep(foregroundPoll)
			continue
		}
		n, err := os.Stdin.Read(buf)
		if err != nil {
			return
		}
		if _, err := w.Write(buf[:n]); err != nil {
			return
		}
	}
}

// inBackground reports whether standard input is our controlling terminal and
// belongs to another process group just now.
func inBackground() bool {
	foreground, err := unix.IoctlGetInt(syscall.Stdin, unix.TIOCGPGRP)
	return err == nil && foreground != 0 && foreground != syscall.Getpgrp()
}

// underJobControl reports whether a shell could resume the launcher if it
// stopped. None can in the process group that leads the session.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != syscall.Getpgrp()
}
