package collector

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// resolve returns the file that a trace replaces. It refuses one that holds anything but an earlier trace, which is more likely to be a
// mistake, such as the program's name after a --trace that lacks its own argument.
func resolve(path string) (string, error) {
	path, err := filepath.Abs(path) // the program may change its directory
	if err != nil {
		return "", err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return path, nil
	case err != nil:
		return "", err
	case !info.Mode().IsRegular():
		return "", errors.New("it is not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, int64(len(opening))))
	if err != nil {
		return "", err
	}
	if len(start) > 0 && string(start) != opening {
		return "", errors.New("it exists, and is not a trace of gompi: remove it, or name another file")
	}
	return filepath.EvalSymlinks(path)
}

func writeError(path string, err error) error {
	if inPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = inPath.Err // its path may be the temporary one
	}
	return fmt.Errorf("cannot write the trace to %q: %w", path, err)
}

// Write replaces the trace with all that has been reported so far. The file is whole at every moment.
func (c *Collector) Write() error {
	if c.options.File == "" {
		return nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := replace(c.options.File, c.snapshot().write); err != nil {
		return writeError(c.options.File, err)
	}
	return nil
}

func replace(path string, write func(io.Writer) error) error {
	temporary := path + ".tmp" // one that a kill has left is used again
	f, err := os.Create(temporary)
	if err != nil {
		return err
	}
	defer os.Remove(temporary)
	w := bufio.NewWriterSize(f, 1<<16)
	if err := errors.Join(write(w), w.Flush(), f.Close()); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// Note returns one line that says where the trace is, and what it lacks.
func (c *Collector) Note() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	count := c.count()
	switch {
	case count.ranks == 0:
		return noReports
	case count.kept == count.made:
		return fmt.Sprintf("wrote all %d reported calls to %q", count.kept, c.options.File)
	}
	var reasons []string
	if count.limited {
		reasons = append(reasons, "it has each rank's first and latest ones, and GOMPI_TRACE_CALLS sets how many")
	}
	if count.unsent {
		reasons = append(reasons, "ranks that have not closed had not yet sent all their short calls")
	}
	return strings.TrimSuffix(fmt.Sprintf("wrote %d of %d calls to %q: %s", count.kept, count.made, c.options.File, strings.Join(reasons, "; ")), ": ")
}

type counts struct {
	ranks           int // that have reported
	made, kept      uint64
	limited, unsent bool // why a rank's calls are missing
}

// count counts the calls. The caller holds the lock.
func (c *Collector) count() (n counts) {
	for i := range c.ranks {
		if r := &c.ranks[i]; r.state != absent {
			n.ranks++
			n.limited = n.limited || r.calls > uint64(r.kept.limit)
			n.unsent = n.unsent || r.state != left && uint64(r.kept.count()) < min(r.calls, uint64(r.kept.limit))
			n.made += r.calls
			n.kept += uint64(r.kept.count())
		}
	}
	return n
}
