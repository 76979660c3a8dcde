package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A tree is the directory of package kernels. Beside each image lies its stamp, which
// records the hash of what the image was made from, and of the image.
type tree struct {
	dir   string
	flags []string
}

func (t tree) source(family string) string { return filepath.Join(t.dir, "src", family+".cu") }
func (t tree) image(family string) string  { return filepath.Join(t.dir, "images", family+".fatbin") }
func (t tree) stamp(family string) string  { return filepath.Join(t.dir, "images", family+".sum") }

// scan returns the families to compile, and the files in images that have no source.
func (t tree) scan() (stale, orphans []string, err error) {
	sources, err := filepath.Glob(t.source("*"))
	if err != nil {
		return nil, nil, err
	}
	if len(sources) == 0 {
		return nil, nil, fmt.Errorf("no file matches %s", t.source("*"))
	}
	if orphans, err = filepath.Glob(filepath.Join(t.dir, "images", "*")); err != nil {
		return nil, nil, err
	}
	for _, source := range sources {
		family := strings.TrimSuffix(filepath.Base(source), ".cu")
		orphans = slices.DeleteFunc(orphans, func(path string) bool {
			return path == t.image(family) || path == t.stamp(family)
		})
		ok, err := t.current(family)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, nil, err
		}
		if !ok {
			stale = append(stale, family)
		}
	}
	return stale, orphans, nil
}

func (t tree) current(family string) (bool, error) {
	inputs, err := t.hashInputs(family)
	if err != nil {
		return false, err
	}
	want, err := t.stampText(family, inputs)
	if err != nil {
		return false, err
	}
	got, err := os.ReadFile(t.stamp(family))
	return string(got) == want, err
}

// hashInputs covers the compiler's release, the flags, the source and all the headers.
func (t tree) hashInputs(family string) ([]byte, error) {
	headers, err := filepath.Glob(filepath.Join(t.dir, "src", "*.cuh"))
	if err != nil {
		return nil, err
	}
	h := sha256.New()
	fmt.Fprintf(h, "%q %q\n", release, t.flags)
	for _, path := range append(headers, t.source(family)) {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(h, "%q %q\n", filepath.Base(path), text)
	}
	return h.Sum(nil), nil
}

func (t tree) stampText(family string, inputs []byte) (string, error) {
	image, err := os.ReadFile(t.image(family))
	return fmt.Sprintf("inputs %x\nimage  %x\n", inputs, sha256.Sum256(image)), err
}

// record notes that the image now on disk was made from inputs.
func (t tree) record(family string, inputs []byte) error {
	text, err := t.stampText(family, inputs)
	if err != nil {
		return err
	}
	return os.WriteFile(t.stamp(family), []byte(text), 0o644)
}
