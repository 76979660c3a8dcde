// Package limits knows the limits that the system puts on this process: its resource limits, those of
// its cgroups, and those of the host. It names the one that has caused an error.
//
// It keeps no buffer of a caller, and all its functions may run concurrently.
package limits

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// limitError is an error together with the limit that has caused it.
type limitError struct {
	cause error
	limit string
}

func (e *limitError) Error() string { return e.cause.Error() + ": " + e.limit }
func (e *limitError) Unwrap() error { return e.cause }

// exhausted lists the errors with which the system refuses a resource.
var exhausted = []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS, syscall.EFBIG}

// Reached reports whether a limit of this process or its host has caused err, so that no peer is to
// blame for it.
func Reached(err error) bool {
	return explained(err) || slices.ContainsFunc(exhausted, func(e error) bool { return errors.Is(err, e) })
}

// Explain adds to err the name and the value of the limit that has caused it. It returns nil, other
// errors, and those that it has explained before unchanged.
func Explain(err error) error {
	if !Reached(err) || explained(err) {
		return err
	}
	if limit := describe(err, os.DirFS("/"), softLimit); limit != "" {
		return &limitError{err, limit}
	}
	return err
}

// CheckFileSize returns the error that writing up to an offset of a file would fail with. Unlike the
// write, it raises no SIGXFSZ.
func CheckFileSize(size int64) error {
	if most, ok := softLimit(syscall.RLIMIT_FSIZE); ok && size > most {
		return Explain(syscall.EFBIG)
	}
	return nil
}

func explained(err error) bool { return errors.As(err, new(*limitError)) }

// describe returns the limit that has caused err, or nothing if it finds none.
func describe(err error, root fs.FS, rlimit func(resource int) (int64, bool)) string {
	switch {
	case errors.Is(err, syscall.EMFILE):
		if files, ok := rlimit(syscall.RLIMIT_NOFILE); ok {
			return fmt.Sprintf("this process may have %d open files (ulimit -n)", files)
		}
	case errors.Is(err, syscall.ENFILE):
		if files, ok := readNumber(root, "proc/sys/fs/file-max"); ok {
			return fmt.Sprintf("this host may have %d open files (sysctl fs.file-max)", files)
		}
		return "this host has reached its limit of open files (sysctl fs.file-max)" // reading it takes one more
	case errors.Is(err, syscall.EFBIG):
		if size, ok := rlimit(syscall.RLIMIT_FSIZE); ok {
			return fmt.Sprintf("a file of this process may have %d bytes (ulimit -f)", size)
		}
	case errors.Is(err, syscall.ENOMEM):
		return describeMemory(root, rlimit)
	}
	return ""
}

// describeMemory returns the limits that can have refused a mapping. The kernel does not say which has.
func describeMemory(root fs.FS, rlimit func(resource int) (int64, bool)) string {
	const slack = 16 // other threads may have unmapped something since
	if most, ok := readNumber(root, "proc/sys/vm/max_map_count"); ok && countLines(root, "proc/self/maps") >= most-slack {
		return fmt.Sprintf("this process may have %d mappings (sysctl vm.max_map_count)", most)
	}
	var set []string
	if size, ok := rlimit(syscall.RLIMIT_AS); ok {
		set = append(set, fmt.Sprintf("this process may have %d KiB of address space (ulimit -v)", size>>10))
	}
	if size, ok := rlimit(syscall.RLIMIT_DATA); ok {
		set = append(set, fmt.Sprintf("this process may have %d KiB of private memory (ulimit -d)", size>>10))
	}
	if mode, _ := readNumber(root, "proc/sys/vm/overcommit_memory"); mode == 2 {
		set = append(set, "this host does not overcommit memory (sysctl vm.overcommit_memory is 2)")
	}
	return strings.Join(set, ", and ")
}

// softLimit returns a resource limit of this process, and false if there is none.
func softLimit(resource int) (int64, bool) {
	var limit syscall.Rlimit
	if syscall.Getrlimit(resource, &limit) != nil || limit.Cur >= math.MaxInt64 {
		return 0, false
	}
	return int64(limit.Cur), true
}

// readNumber returns the number that a file holds, and false if it holds none.
func readNumber(root fs.FS, name string) (int64, bool) {
	text, _ := fs.ReadFile(root, name)
	n, err := strconv.ParseInt(string(bytes.TrimSpace(text)), 10, 64)
	return n, err == nil
}

// countLines reads a file in small pieces, since the process may be unable to map more memory.
func countLines(root fs.FS, name string) (lines int64) {
	file, err := root.Open(name)
	if err != nil {
		return 0
	}
	defer file.Close()
	for piece := make([]byte, 4096); err == nil; {
		var n int
		n, err = file.Read(piece)
		lines += int64(bytes.Count(piece[:n], []byte{'\n'}))
	}
	return lines
}
