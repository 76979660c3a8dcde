// Package usercache keeps files that can be made again, for later processes of the same user. Any number of
// goroutines and processes may read and write at once.
package usercache

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"syscall"
)

// Dirs is a list of directories, best first.
type Dirs []string

// Default returns the user's cache directory, and for a user who has none that can be
// written, one among the temporary files.
func Default() Dirs {
	var d Dirs
	if dir, err := os.UserCacheDir(); err == nil {
		d = append(d, filepath.Join(dir, "gompi"))
	}
	return append(d, filepath.Join(os.TempDir(), fmt.Sprintf("gompi-%d", os.Getuid())))
}

// Read yields up to limit bytes of the file of this name in each directory that has one, and is the user's own.
func (d Dirs) Read(name string, limit int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, dir := range d {
			if data, err := read(dir, name, limit); err == nil && !yield(data) {
				return
			}
		}
	}
}

func read(dir, name string, limit int64) ([]byte, error) {
	if err := checkOwner(dir); err != nil {
		return nil, err
	}
	r, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(io.LimitReader(r, limit))
}

// Write writes a file to the first directory that takes it. A reader sees all of it or none.
func (d Dirs) Write(name string, data []byte) error {
	var errs []error
	for _, dir := range d {
		err := writeAtomically(dir, name, data)
		if err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// checkOwner returns an error if dir belongs to another user.
func checkOwner(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return err
	}
	if st, ok := info.Sys().(*syscall.Stat_t); ok && int(st.Uid) != os.Getuid() {
		return fmt.Errorf("%s belongs to another user", dir)
	}
	return nil
}

func writeAtomically(dir, name string, data []byte) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := checkOwner(dir); err != nil {
		return err
	}
	w, err := os.CreateTemp(dir, name+".*")
	if err != nil {
		return err
	}
	_, err = w.Write(data)
	if err = errors.Join(err, w.Close()); err == nil {
		err = os.Rename(w.Name(), filepath.Join(dir, name))
	}
	if err != nil {
		os.Remove(w.Name())
	}
	return err
}
