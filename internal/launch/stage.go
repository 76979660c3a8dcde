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

// findProgramFile looks a program up on this host. A missing program or directory is not an error,
// since other hosts may have it.
func findProgramFile(p Program, stage bool) (file programFile, err error) {
	if checkDir(p.Dir) != nil {
		p.Dir = ""
	}
	c := resolveHere(p)
	if c.err != nil || c.isMissing() {
		return file, nil //nolint:nilerr // as above
	}
	file.Path, err = filepath.Abs(c.pathFromHere(c.path))
	if err == nil && stage {
		file.Digest, _, err = digest(file.Path)
	}
	return file, err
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

// matches reports whether the file at path has the same digest.
func (file programFile) matches(path string) bool {
	sum, _, err := digest(path)
	return err == nil && sum == file.Digest
}

// sendFile copies a file and closes to. It ignores errors, since the receiver checks the digest.
func sendFile(to io.WriteCloser, path string) {
	f, err := os.Open(path)
	if err != nil {
		to.Close()
		return
	}
	defer f.Close()
	copyAndClose(to, f)
}

// locate looks a program up on an agent's host. If staging is on, it fetches a program that is
// missing or differs. noWorkDir says that gompirun's working directory does not exist on this host.
func (a *agent) locate(index int, noWorkDir bool) resolvedProgram {
	p, file := a.Programs[index], a.Originals[index]
	c := resolve(p, a.env)
	if c.err != nil && !c.isMissing() {
		return c
	}
	named := strings.Contains(p.Argv[0], "/")
	if named && noWorkDir && p.Dir == "" && !filepath.IsAbs(c.path) {
		c.path = filepath.Join(a.Dir, c.path) // not an unrelated file of that name in the agent's directory
	}
	if c.isMissing() && isFile(file.Path) {
		c.path, c.err = file.Path, nil
	}
	switch {
	case a.StageDir != "" && file.Digest != "":
		// A program from PATH, such as sh, may well differ between hosts.
		if c.isMissing() || (named || c.path == file.Path) && !file.matches(c.pathFromHere(c.path)) {
			if c.path, c.err = a.fetch(index); c.err != nil {
				c.err = fmt.Errorf("staging %q: %w", p.Argv[0], c.err)
			}
		}
	case c.isMissing() && file.Path != "":
		c.err = &programError{p.Argv[0], "not found on this host: copy it there, or use --stage", exitNotFound}
	}
	return c
}

func (a *agent) fetch(index int) (path string, err error) {
	file := a.Originals[index]
	path = filepath.Join(a.StageDir, strconv.Itoa(index), filepath.Base(file.Path))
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
	if err == nil && !file.matches(path) {
		err = errors.New("the file changed while it was being copied")
	}
	return path, err
}
