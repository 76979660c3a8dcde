package costmodel

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	// version changes with the file's layout or the meaning of its figures. It is part of
	// the file's name, so releases that differ leave each other's files alone.
	version = 1
	// maxAge makes tables expire, so that one measured on a busy machine is not used forever.
	maxAge      = 30 * 24 * time.Hour
	maxFileSize = 1 << 20
)

// Key is everything that a table's figures depend on.
type Key struct {
	GPU, UUID, Driver string
	CPU, SIMD         string
	Threads           int
}

type file struct {
	Version  int
	Key      Key
	Measured time.Time
	SHA256   string // of Table as written
	Table    json.RawMessage
}

// Cache is a list of directories for tables, best first.
type Cache []string

// UserCache returns the user's cache directory, and for a user who has none that can be
// written, one among the temporary files.
func UserCache() Cache {
	var c Cache
	if dir, err := os.UserCacheDir(); err == nil {
		c = append(c, filepath.Join(dir, "gompi"))
	}
	return append(c, filepath.Join(os.TempDir(), fmt.Sprintf("gompi-%d", os.Getuid())))
}

// fileName returns the name of the file that holds k's table. The text that it hashes is part of
// the stored format, so it is spelled out and does not follow the names of Go's types.
func (k Key) fileName() string {
	const format = "model.Key{GPU:%q, UUID:%q, Driver:%q, CPU:%q, SIMD:%q, Threads:%d}"
	sum := sha256.Sum256(fmt.Appendf(nil, format, k.GPU, k.UUID, k.Driver, k.CPU, k.SIMD, k.Threads))
	return fmt.Sprintf("model-v%d-%x.json", version, sum[:8])
}

// Load returns the table for key, or nil if there is none that is intact and recent enough.
func (c Cache) Load(key Key, now time.Time) *Table {
	for _, dir := range c {
		if t := load(dir, key, now); t != nil {
			return t
		}
	}
	return nil
}

func load(dir string, key Key, now time.Time) *Table {
	if checkOwner(dir) != nil {
		return nil
	}
	r, err := os.Open(filepath.Join(dir, key.fileName()))
	if err != nil {
		return nil
	}
	defer r.Close()
	var f file
	if json.NewDecoder(io.LimitReader(r, maxFileSize)).Decode(&f) != nil {
		return nil
	}
	if f.Version != version || f.Key != key || now.Sub(f.Measured).Abs() > maxAge || f.SHA256 != checksum(f.Table) {
		return nil
	}
	t := new(Table)
	if json.Unmarshal(f.Table, t) != nil || !t.complete() {
		return nil
	}
	return t
}

// Save writes t to the first directory that takes it. A reader sees all of it or none.
func (c Cache) Save(key Key, t *Table, now time.Time) error {
	table, err := json.Marshal(t)
	if err != nil {
		return err
	}
	data, err := json.Marshal(file{version, key, now.UTC(), checksum(table), table})
	if err != nil {
		return err
	}
	var errs []error
	for _, dir := range c {
		if err = writeAtomically(dir, key.fileName(), data); err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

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
