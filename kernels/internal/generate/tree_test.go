package main

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestImagesAreCurrent(t *testing.T) {
	stale, orphans, err := tree{dir: "../..", flags: flags}.scan()
	if err != nil {
		t.Fatal(err)
	}
	if len(stale)+len(orphans) > 0 {
		t.Errorf("run go generate ./kernels: stale images %v, files without a source %v", stale, orphans)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

// currentTree has the families a and b, both up to date.
func currentTree(t *testing.T) tree {
	t.Helper()
	tr := tree{dir: t.TempDir(), flags: flags}
	write(t, filepath.Join(tr.dir, "src", "shared.cuh"), "header")
	for _, family := range []string{"a", "b"} {
		write(t, tr.source(family), "source")
		write(t, tr.image(family), "image")
		inputs, err := tr.hashInputs(family)
		if err != nil {
			t.Fatal(err)
		}
		if err := tr.record(family, inputs); err != nil {
			t.Fatal(err)
		}
	}
	return tr
}

func TestSurveySeesEveryChange(t *testing.T) {
	for _, c := range []struct {
		file, flag string
		stale      []string
		orphans    int
	}{
		{},
		{file: "src/a.cu", stale: []string{"a"}},
		{file: "src/new.cu", stale: []string{"new"}},
		{file: "src/shared.cuh", stale: []string{"a", "b"}},
		{file: "images/b.fatbin", stale: []string{"b"}},
		{file: "images/gone.fatbin", orphans: 1},
		{flag: "--use_fast_math", stale: []string{"a", "b"}},
	} {
		tr := currentTree(t)
		if c.file != "" {
			write(t, filepath.Join(tr.dir, c.file), "changed")
		}
		if c.flag != "" {
			tr.flags = append(slices.Clone(flags), c.flag)
		}
		stale, orphans, err := tr.scan()
		if err != nil || !slices.Equal(stale, c.stale) || len(orphans) != c.orphans {
			t.Errorf("%+v: stale %v, orphans %v, error %v", c, stale, orphans, err)
		}
	}
}

func TestCurrentImagesNeedNoCompiler(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	tr := currentTree(t)
	if err := generate(tr); err != nil {
		t.Errorf("with current images: %v", err)
	}
	write(t, tr.source("a"), "changed")
	if err := generate(tr); err == nil {
		t.Error("with a stale image and no compiler: no error")
	}
}
