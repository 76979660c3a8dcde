package launch

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// findProgramFile does not mind a missing program or directory: other hosts may have them.
func findProgramFile(p Program, stage bool) (o programFile, err error) {
	if checkDir(p.Dir) != nil {
		p.Dir = ""
	}
	c := resolveHere(p)
	if c.err != nil || c.isMissing() {
		return o, nil //nolint:nilerr // as above
	}
	o.Path, err = filepath.Abs(c.pathFromHere(c.path))
	if err == nil && stage {
		o.Digest, _, err = digest(o.Path)
	}
	return o, err
}

func digest(path string) (sum string, size int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer f.Close()
	h := sha256.New()
	size, err = io.Copy(h, f)
	return hex.EncodeToString(h.Sum(nil)), size, err
}

// matches reports whether the file at path has the original's bytes.
func (o programFile) matches(path string) bool {
	sum, _, err := digest(path)
	return err == nil && sum == o.Digest
}

// sendFile leaves it to the receiver to notice a failure.
func sendFile(to io.WriteCloser, path string) {
	f, err := os.Open(path)
	if err != nil {
		to.Close()
		return
	}
	defer f.Close()
	copyAndClose(to, f)
}

// locate finds a program on an agent's host, and fetches it if it must and may. astray says
// that the host lacks the launcher's directory.
func (a *agent) locate(index int, noWorkDir bool) resolvedProgram {
	p, o := a.Programs[index], a.Originals[index]
	c := resolve(p, a.env)
	if c.err != nil && !c.isMissing() {
		return c
	}
	named := strings.Contains(p.Argv[0], "/")
	if named && noWorkDir && p.Dir == "" && !filepath.IsAbs(c.path) {
		c.path = filepath.Join(a.Dir, c.path) // not whatever has that name where we are
	}
	if c.isMissing() && isFile(o.Path) {
		c.path, c.err = o.Path, nil
	}
	switch {
	case a.StageDir != "" && o.Digest != "":
		// A program from PATH, such as sh, may well differ between hosts.
		if c.isMissing() || (named || c.path == o.Path) && !o.matches(c.pathFromHere(c.path)) {
			if c.path, c.err = a.fetch(index); c.err != nil {
				c.err = fmt.Errorf("staging %q: %w", p.Argv[0], c.err)
			}
		}
	case c.isMissing() && o.Path != "":
		c.err = &programError{p.Argv[0], "not found on this host: copy it there, or use --stage", exitNotFound}
	}
	return c
}

func (a *agent) fetch(index int) (path string, err error) {
	o := a.Originals[index]
	path = filepath.Join(a.StageDir, strconv.Itoa(index), filepath.Base(o.Path))
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return "", err
	}
	from := a.session.Open(streamProgram.label(index))
	defer from.Close()
	_, err = io.Copy(f, from)
	err = errors.Join(err, f.Close())
	if err == nil && !o.matches(path) {
		err = errors.New("the file changed while it was being copied")
	}
	return path, err
}
