package launch

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// An MPS daemon's private directory has these entries.
const (
	mpsPipes  = "pipe"   // the directory for its sockets and named pipes
	mpsLogs   = "log"    // the directory for its logs
	mpsOutput = "output" // its standard output and error
)

// maxMPSDir is the longest path of a daemon's directory. The path of a Unix socket has at most 107
// bytes, and this leaves 32 of them for the names that MPS gives its sockets.
const maxMPSDir = 107 - len("/"+mpsPipes+"/") - 32

// newMPSDirName returns an absolute path that nobody can guess. It is in the directory for temporary
// files, or in /tmp if that would make it too long.
func newMPSDirName() string {
	name := "gompi-mps-" + rand.Text()[:16]
	dir, err := filepath.Abs(filepath.Join(os.TempDir(), name))
	if err != nil || len(dir) > maxMPSDir {
		return filepath.Join("/tmp", name)
	}
	return dir
}

// createMPSDir creates a daemon's directory, and returns the file for its output.
func createMPSDir(dir string) (*os.File, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	for _, name := range []string{mpsPipes, mpsLogs} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			return nil, errors.Join(err, os.RemoveAll(dir))
		}
	}
	output, err := os.Create(filepath.Join(dir, mpsOutput))
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return output, nil
}

// hasMPSPipes reports whether the daemon has created a socket or a named pipe yet.
func hasMPSPipes(dir string) bool {
	entries, _ := os.ReadDir(filepath.Join(dir, mpsPipes))
	return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 })
}

// quoteMPSLogs returns the ends of the daemon's output and of the logs, formatted to follow a message.
func quoteMPSLogs(dir string) string {
	text := ""
	for _, name := range []string{mpsOutput, mpsLogs + "/control.log", mpsLogs + "/server.log"} {
		if f, err := os.Open(filepath.Join(dir, name)); err == nil {
			var end tail
			_, _ = io.Copy(&end, f) // a part is still worth quoting
			f.Close()
			text += end.String() + "\n"
		}
	}
	return quoteOutput(text)
}
