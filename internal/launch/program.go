package launch

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// A programError says why a program cannot run, with a shell's status for that.
type programError struct {
	program, why string
	status       int
}

func (e *programError) Error() string { return fmt.Sprintf("%q: %s", e.program, e.why) }

// findProgram searches PATH as a shell does: for an executable file, or
// failing that for any file, which then fails to start with the right reason.
func findProgram(name string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	if path, err := exec.LookPath(name); err == nil || errors.Is(err, exec.ErrDot) {
		return path, nil
	}
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if path := filepath.Join(dir, name); isFile(path) {
			return path, nil
		}
	}
	why := "not found in PATH"
	if isFile(name) {
		why += fmt.Sprintf(" (for the one in this directory, write %q)", "./"+name)
	}
	return "", &programError{name, why, statusNotFound}
}

func explainExec(path string, err error) error {
	errno, _ := errors.AsType[syscall.Errno](err)
	switch errno {
	case syscall.EAGAIN, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE:
		return err // no fault of the program's
	case syscall.ENOENT, syscall.ENOTDIR:
		if isFile(path) {
			return &programError{path, "its interpreter or dynamic loader was not found", statusNotFound}
		}
		return &programError{path, "no such file", statusNotFound}
	case syscall.ENOEXEC:
		return &programError{path, "neither a program for this machine nor a script that starts with #!", statusCannotRun}
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return &programError{path, "is a directory", statusCannotRun}
	}
	return &programError{path, err.Error(), statusCannotRun}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
