package launch

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"
)

const (
	// exitGrace is how long a remote shell may take to exit once its input has been closed.
	exitGrace = 3 * time.Second
	// pipeGrace is how long a remote shell's standard error is read after its exit. A process that
	// it has left behind, such as ssh's connection master, may keep the pipe open.
	pipeGrace = 100 * time.Millisecond
	// maxQuote is how many bytes are kept from the end of a remote shell's standard error.
	maxQuote = 2 << 10
)

// ignoringSignals runs the command that follows it with SIGINT and SIGTERM ignored. LSF and systemd send
// those to every process of a job, and an ssh that exited would take its host's ranks with it.
var ignoringSignals = []string{"/bin/sh", "-c", `trap '' INT TERM; exec "$@"`, "sh"}

var errShellExited = errors.New("the remote shell has exited")

// A remoteShell is the local process that connects the supervisor to an agent, such as ssh or srun.
// For this host, the process is the agent itself.
type remoteShell struct {
	*bufio.Reader // its standard output
	name          string
	cmd           *exec.Cmd
	stdin, stdout *os.File
	stderr        tail
	exited        chan struct{}
	answered      atomic.Bool // the start-up script or the agent has answered
}

// startRemoteShell starts a host's Command. back is nil if that carries the standard streams.
func startRemoteShell(h Host, back *dialBack, config *agentConfig) (*remoteShell, error) {
	sh := &remoteShell{name: "its agent", exited: make(chan struct{})}
	if h.isRemote() {
		sh.name = filepath.Base(h.Command[0])
		program := []string{"sh"}
		if back != nil {
			program = back.argv
		}
		argv := slices.Concat(h.Command, program)
		if config.hasGrace {
			argv = slices.Concat(ignoringSignals, argv)
		}
		sh.cmd = exec.Command(argv[0], argv[1:]...)
	} else {
		self, err := ownExecutable()
		if err != nil {
			return nil, err
		}
		sh.cmd = &exec.Cmd{Path: self, Args: []string{agentName, agentFlag, config.timeout.String()}}
	}
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close(), theirStdin.Close())
	}
	sh.stdin, sh.stdout, sh.Reader = stdin, stdout, bufio.NewReader(shellOutput{sh})
	sh.cmd.Stderr = &sh.stderr
	if back == nil {
		sh.cmd.Stdin, sh.cmd.Stdout = theirStdin, theirStdout
		defer theirStdin.Close()
		defer theirStdout.Close()
	} else {
		sh.cmd.Stdout = &sh.stderr
		go back.carry(theirStdin, theirStdout, sh.exited)
	}
	sh.cmd.Env, sh.cmd.WaitDelay = without(os.Environ(), h.Unset...), pipeGrace
	sh.cmd.SysProcAttr = shellAttributes(h)
	if err := sh.cmd.Start(); err != nil {
		close(sh.exited)
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	go func() {
		_ = sh.cmd.Wait() // ProcessState tells all
		close(sh.exited)
		sh.stdin.Close()
		_ = sh.stdout.SetReadDeadline(time.Now().Add(exitGrace))
	}()
	return sh, nil
}

// shellOutput reads a remote shell's standard output. It returns errShellExited if another process
// keeps the pipe open after the shell has exited.
type shellOutput struct{ *remoteShell }

func (sh shellOutput) Read(p []byte) (int, error) {
	n, err := sh.stdout.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errShellExited
	}
	return n, err
}

// closePipes closes the connection, which makes the agent kill its ranks and exit.
func (sh *remoteShell) closePipes() {
	sh.stdin.Close()
	sh.stdout.Close()
}

// close closes the remote shell's input and gives it time to exit. If it does not, close kills it.
func (sh *remoteShell) close() {
	sh.stdin.Close()
	if sh.answered.Load() {
		sh.await(exitGrace)
	} else {
		sh.await(2 * pipeGrace) // leaves a failed shell time to print its error
	}
	sh.kill()
}

// kill closes the pipes, and sends SIGTERM and then SIGKILL until the remote shell has exited.
func (sh *remoteShell) kill() {
	sh.closePipes()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-sh.exited:
		default:
			_ = syscall.Kill(-sh.cmd.Process.Pid, sig)
			sh.await(survivorGrace)
		}
	}
}

func (sh *remoteShell) await(limit time.Duration) {
	select {
	case <-sh.exited:
	case <-time.After(limit):
	}
}

// describeEnd says how the remote shell ended, and quotes its standard error. Call it after close.
func (sh *remoteShell) describeEnd() string {
	select {
	case <-sh.exited:
		if sh.cmd.ProcessState != nil {
			return fmt.Sprint(sh.name, " ", describeExit(sh.cmd.ProcessState.Sys().(syscall.WaitStatus)), sh.quoteErrors())
		}
	default:
	}
	return sh.name + " hung up" + sh.quoteErrors()
}

// quoteErrors returns the remote shell's standard error, if any, formatted to follow a message.
func (sh *remoteShell) quoteErrors() string { return quoteOutput(sh.stderr.String()) }

// quoteOutput formats another program's output to follow a message.
func quoteOutput(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, line)
		line = strings.TrimSpace(strings.TrimPrefix(line, messagePrefix))
		if line != "" {
			lines = append(lines, line)
		}
	}
	switch len(lines) {
	case 0:
		return ""
	case 1:
		return ": " + lines[0]
	}
	return ":\n  " + strings.Join(lines, "\n  ")
}

// A tail keeps the last maxQuote bytes written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(len(t.text)-maxQuote, 0):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}
