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
// That is normally gompirun's own standard input, so nothing is consumed unless rank 0 reads it.
// This also works for a terminal, because job control does not apply to the ranks' session.
//
// In two cases rank 0 gets a pipe instead, which is fed only while gompirun is in the foreground. A
// job that is started in the background would otherwise take the shell's input. So would a
// suspended job whose terminal input is forwarded to an agent, because the supervisor goes on
// reading.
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

// underJobControl reports whether a shell could resume gompirun if it stopped. That is not so if
// gompirun is in the session leader's process group.
func underJobControl() bool {
	session, err := unix.Getsid(0)
	return err == nil && session != syscall.Getpgrp()
}
