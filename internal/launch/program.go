package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// A programError says why a program cannot run, and holds the exit status that a shell would give.
type programError struct {
	program, why string
	status       int
}

func (e *programError) Error() string { return fmt.Sprintf("%q: %s", e.program, e.why) }

func startStatus(err error) int {
	if bad, ok := errors.AsType[*programError](err); ok {
		return bad.status
	}
	return exitFailed
}

// A resolvedProgram is a Program whose executable has been looked up on this host.
type resolvedProgram struct {
	argv, env []string
	dir       string // absolute, or empty for our own
	path      string // absolute, or relative to dir
	err       error  // why it cannot run
}

// resolve looks a program up on this host. The program's own variables are added to env.
func resolve(p Program, env []string) resolvedProgram {
	c := resolvedProgram{argv: p.Argv, env: with(env, p.Env...), dir: p.Dir}
	if c.dir != "" {
		c.env = with(c.env, "PWD="+c.dir)
		if err := checkDir(c.dir); err != nil {
			c.err = fmt.Errorf("directory %q: %w", c.dir, err)
			return c
		}
	}
	c.path, c.err = c.find()
	return c
}

func checkDir(dir string) error { return unix.Access(dir+"/.", unix.X_OK) }

// find searches PATH as a shell does: for an executable file, or failing that
// for any file, which then fails to start with the right reason.
func (c *resolvedProgram) find() (string, error) {
	name := c.argv[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	fallback := ""
	for _, dir := range filepath.SplitList(lookup(c.env, "PATH")) {
		switch path := filepath.Join(dir, name); {
		case !isFile(c.pathFromHere(path)):
		case unix.Access(c.pathFromHere(path), unix.X_OK) == nil:
			return path, nil
		case fallback == "":
			fallback = path
		}
	}
	if fallback != "" {
		return fallback, nil
	}
	why := "not found in PATH"
	if strings.HasSuffix(name, ".go") {
		why += " (build it first, with go build)"
	} else if isFile(c.pathFromHere(name)) {
		why += fmt.Sprintf(" (for the one in this directory, write %q)", "./"+name)
	}
	return "", &programError{name, why, exitNotFound}
}

// pathFromHere converts a path that is relative to the ranks' directory into one that this process
// can open.
func (c *resolvedProgram) pathFromHere(path string) string {
	if c.dir == "" || filepath.IsAbs(path) {
		return path
	}
	return c.dir + "/" + path
}

// isMissing reports whether the program was not found in PATH, or its path names no file.
func (c *resolvedProgram) isMissing() bool {
	if c.err != nil {
		return startStatus(c.err) == exitNotFound
	}
	return !isFile(c.pathFromHere(c.path))
}

// resolveHere looks a program up on gompirun's own host. A relative name that does not exist in the
// program's directory is tried in gompirun's working directory.
func resolveHere(p Program) resolvedProgram {
	c := resolve(p, os.Environ())
	if c.err == nil && c.dir != "" && c.isMissing() && isFile(c.path) {
		c.path, c.err = filepath.Abs(c.path)
	}
	return c
}

// startError turns an error from exec into one that says what is wrong with the program.
func (c *resolvedProgram) startError(err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE:
		return err // no fault of the program's
	case syscall.ENOENT, syscall.ENOTDIR:
		if !c.isMissing() {
			return &programError{c.path, "its interpreter or dynamic loader was not found", exitNotFound}
		}
		return &programError{c.path, "no such file", exitNotFound}
	case syscall.ENOEXEC:
		return &programError{c.path, "neither a program for this machine nor a script that starts with #!", exitCannotRun}
	}
	if info, err := os.Stat(c.pathFromHere(c.path)); err == nil && info.IsDir() {
		return &programError{c.path, "is a directory", exitCannotRun}
	}
	return &programError{c.path, err.Error(), exitCannotRun}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
