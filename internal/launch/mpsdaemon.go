package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	// mpsControl is the daemon when it is given -f. Without arguments it is the daemon's front end,
	// which sends it the commands on standard input.
	mpsControl = "nvidia-cuda-mps-control"
	// mpsCommandTimeout is how long the front end may take over one command.
	mpsCommandTimeout = 2 * time.Second
)

// An mpsDaemon is the control daemon of NVIDIA's Multi-Process Service. It runs in the foreground,
// as our child and as the leader of a new session. When the first client connects, it starts the MPS
// server as its own child.
type mpsDaemon struct {
	control resolvedProgram
	dir     string
	pid     int
	ended   *syscall.WaitStatus // nil until it has been reaped
}

// startMPSDaemon creates dir and starts a daemon for ranks that have the given environment. It must
// be called from a locked thread that outlasts the daemon. If it succeeds, the caller must reap the
// daemon and remove dir.
func startMPSDaemon(dir string, rankEnv []string) (*mpsDaemon, error) {
	attributes, err := mpsAttributes()
	if err != nil {
		return nil, err
	}
	c := resolve(Program{Argv: []string{mpsControl, "-f"}}, mpsDaemonEnviron(rankEnv, dir))
	if c.err != nil {
		return nil, errors.New("--mps needs " + mpsControl + ", which is not in PATH: it comes with NVIDIA's driver")
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	output, err := createMPSDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot create a directory for the MPS daemon: %w", err)
	}
	defer output.Close()
	pid, err := syscall.ForkExec(c.path, c.argv, &syscall.ProcAttr{
		Env:   c.env,
		Files: []uintptr{null.Fd(), output.Fd(), output.Fd()},
		Sys:   attributes,
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start the MPS daemon: %w", c.startError(err)), os.RemoveAll(dir))
	}
	return &mpsDaemon{control: c, dir: dir, pid: pid}, nil
}

func (d *mpsDaemon) isRunningAs(pid int) bool { return d.ended == nil && d.pid == pid }

// answers reports whether the daemon takes commands yet.
func (d *mpsDaemon) answers() bool { return hasMPSPipes(d.dir) && d.send("get_server_list") == nil }

// send gives the daemon a command through the front end. Nothing else may reap our children
// meanwhile.
func (d *mpsDaemon) send(command string) error {
	ctx, cancel := context.WithTimeout(context.Background(), mpsCommandTimeout)
	defer cancel()
	path := d.control.path
	if !strings.Contains(path, "/") {
		path = "./" + path // or package exec would search our own PATH for it
	}
	cmd := exec.CommandContext(ctx, path)
	cmd.Env, cmd.Stdin = d.control.env, strings.NewReader(command+"\n")
	return cmd.Run()
}

// kill kills the daemon's process group, unless the daemon has been reaped and its ID may have been
// reused.
func (d *mpsDaemon) kill() {
	if d.ended == nil {
		_ = syscall.Kill(-d.pid, syscall.SIGKILL)
	}
}
