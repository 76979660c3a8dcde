package launch

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"
)

const (
	// exitGrace is a client's time to exit once its input has closed.
	exitGrace = 3 * time.Second
	// pipeGrace is how long a client's pipes are read after its exit. A process that
	// it has left behind, like ssh's connection master, may keep them open.
	pipeGrace = 100 * time.Millisecond
	// maxQuote is how much of the end of a client's standard error is kept.
	maxQuote = 2 << 10
)

var errShellExited = errors.New("the client has exited")

// A remoteShell is the process through which we reach an agent: ssh or the like, or for
// this host the agent itself.
type remoteShell struct {
	*bufio.Reader // its standard output
	name          string
	cmd           *exec.Cmd
	stdin, stdout *os.File
	stderr        tail
	exited        chan struct{}
	answered      atomic.Bool // something of ours runs on the host
}

func startRemoteShell(h Host, timeout time.Duration) (*remoteShell, error) {
	c := &remoteShell{name: "its agent", exited: make(chan struct{})}
	if h.isRemote() {
		c.name = filepath.Base(h.Command[0])
		c.cmd = exec.Command(h.Command[0], append(h.Command[1:len(h.Command):len(h.Command)], "sh")...)
	} else {
		self, err := ownExecutable()
		if err != nil {
			return nil, err
		}
		c.cmd = &exec.Cmd{Path: self, Args: []string{agentName, agentFlag, timeout.String()}}
	}
	theirStdin, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirStdin.Close()
	stdout, theirStdout, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer theirStdout.Close()
	c.stdin, c.stdout, c.Reader = stdin, stdout, bufio.NewReader(shellOutput{c})
	c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr = theirStdin, theirStdout, &c.stderr
	c.cmd.Env, c.cmd.WaitDelay = without(os.Environ(), h.Unset...), pipeGrace
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := c.cmd.Start(); err != nil {
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	go func() {
		_ = c.cmd.Wait() // ProcessState tells all
		close(c.exited)
		c.stdin.Close()
		_ = c.stdout.SetReadDeadline(time.Now().Add(exitGrace))
	}()
	return c, nil
}

// shellOutput tells a pipe that has outlived its client from a client that is slow.
type shellOutput struct{ *remoteShell }

func (c shellOutput) Read(p []byte) (int, error) {
	n, err := c.stdout.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errShellExited
	}
	return n, err
}

// closePipes closes the channel, which makes the agent kill its ranks and exit.
func (c *remoteShell) closePipes() {
	c.stdin.Close()
	c.stdout.Close()
}

// close hangs up and returns when the client has exited.
func (c *remoteShell) close() {
	c.stdin.Close()
	if c.answered.Load() {
		c.await(exitGrace)
	} else {
		c.await(2 * pipeGrace) // one that has failed gets to say why
	}
	c.kill()
}

// kill is close for a client that will not exit by itself.
func (c *remoteShell) kill() {
	c.closePipes()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		select {
		case <-c.exited:
		default:
			_ = syscall.Kill(-c.cmd.Process.Pid, sig)
			c.await(survivorGrace)
		}
	}
}

func (c *remoteShell) await(limit time.Duration) {
	select {
	case <-c.exited:
	case <-time.After(limit):
	}
}

// describeEnd says, after close, how the client ended and what it had to say.
func (c *remoteShell) describeEnd() string {
	select {
	case <-c.exited:
		if c.cmd.ProcessState != nil {
			return fmt.Sprint(c.name, " ", describeExit(c.cmd.ProcessState.Sys().(syscall.WaitStatus)), c.quoteErrors())
		}
	default:
	}
	return c.name + " hung up" + c.quoteErrors()
}

// quoteErrors returns the client's standard error, if any, as the end of a message.
func (c *remoteShell) quoteErrors() string {
	var lines []string
	for line := range strings.Lines(c.stderr.String()) {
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
