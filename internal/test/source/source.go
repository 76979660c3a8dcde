// Package source serves tests that read the module's source, or build programs from it.
//
// Go's test cache reuses a result until the test binary changes, or a file that the test
// process itself has opened or examined. It does not see what a subprocess such as go build
// reads. So every function here examines all of the module's files, which makes the cached
// result depend on them. The go command records this only while tests run, and not in init
// or before m.Run, which is why each function takes a test.
//
// All functions may run concurrently.
package source

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Module is the module's path.
const Module = "github.com/gompirun/gompi"

// These are taken before any test changes its directory, or moves the user's cache
// directory and Go's build cache with it.
var (
	root, errRoot = findRoot()
	environ       = os.Environ()
)

func findRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the test does not run within a module")
}

// Root returns the module's directory.
func Root(tb testing.TB) string {
	tb.Helper()
	Watch(tb)
	return root
}

// Watch makes the test run again after any file of the module is added, changed or removed.
func Watch(tb testing.TB) {
	tb.Helper()
	Files(tb)
}

// Files returns the paths of the module's files, except for bin and for the entries of the
// root whose names start with a dot. The caller must not change the slice.
func Files(tb testing.TB) []string {
	tb.Helper()
	all, err := files()
	if err != nil {
		tb.Fatal(err)
	}
	return all
}

var files = sync.OnceValues(func() (all []string, err error) {
	if errRoot != nil {
		return nil, errRoot
	}
	names, err := readRoot()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if name == "bin" || strings.HasPrefix(name, ".") {
			continue
		}
		// For each directory that WalkDir opens, the cache records the name, size and
		// modification time of every entry.
		err := filepath.WalkDir(filepath.Join(root, name), func(file string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				all = append(all, file)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
})

// readRoot lists the root without os.Open, which would make the cache depend on the
// modification times of .git and bin. The root's own time shows that an entry was added.
func readRoot() ([]string, error) {
	if _, err := os.Stat(root); err != nil {
		return nil, err
	}
	fd, err := syscall.Open(root, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: root, Err: err}
	}
	dir := os.NewFile(uintptr(fd), root)
	defer dir.Close()
	return dir.Readdirnames(0)
}

// Go runs the go command in the module's root, and returns its standard output.
func Go(tb testing.TB, args ...string) string {
	tb.Helper()
	return GoIn(tb, Root(tb), args...)
}

// GoIn runs the go command in dir, and returns its standard output.
func GoIn(tb testing.TB, dir string, args ...string) string {
	tb.Helper()
	Watch(tb)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(tb.Context(), "go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, environ, &stderr
	out, err := cmd.Output()
	if err != nil {
		tb.Fatalf("go %s: %v\n%s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return string(out)
}

// Build builds one of the module's programs, such as "cmd/gompirun", into dir. It returns the
// path of the executable, which has a symbol table.
func Build(tb testing.TB, program, dir string) string {
	tb.Helper()
	executable := filepath.Join(dir, path.Base(program))
	// Unlike go build, go run keeps what it links in the build cache, so the tests of all
	// packages share one link. With -exec cp it copies the program instead of running it.
	Go(tb, "run", "-ldflags=-s=false", "-exec", "cp", Module+"/"+program, executable)
	return executable
}
