package allocation

import (
	"os/exec"
	"path/filepath"
	"slices"
)

// findProgram returns the path of a program in PATH or else in dir, or "" if it is in neither.
func findProgram(name, dir string) string {
	path, err := exec.LookPath(name)
	if err != nil && filepath.IsAbs(dir) {
		path, err = exec.LookPath(filepath.Join(dir, name))
	}
	if err != nil {
		return ""
	}
	return path
}

// useProgram makes a program that works like rsh the allocation's remote shell, if it can be found.
func (a *Allocation) useProgram(name, dir string, options ...string) {
	path := findProgram(name, dir)
	if path == "" {
		a.NoShell = name + " is not in PATH"
		return
	}
	a.Shell = func(host string) Shell {
		return Shell{Command: slices.Concat([]string{path}, options, []string{host}), MayRefuse: true}
	}
}
