package costmodel

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var (
	sampleKey = Key{GPU: "Sample GPU", UUID: "00112233445566778899aabbccddeeff", Driver: "12.9", CPU: "Sample CPU", SIMD: "avx2", Threads: 4}
	sampleDay = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// saved returns a cache that holds the sample, and its file.
func saved(t *testing.T) (Cache, string) {
	c := Cache{filepath.Join(t.TempDir(), "not", "there", "yet")}
	must(t, c.Save(sampleKey, sample(), sampleDay))
	return c, filepath.Join(c[0], sampleKey.fileName())
}

func expectSample(t *testing.T, c Cache, now time.Time) {
	t.Helper()
	if got := c.Load(sampleKey, now); got == nil || *got != *sample() {
		t.Errorf("loaded %v, want the sample", got)
	}
}

func TestRoundTrip(t *testing.T) {
	c, _ := saved(t)
	expectSample(t, c, sampleDay)
	other := sample()
	other.Launch = math.Pi * 1e-6
	must(t, c.Save(sampleKey, other, sampleDay))
	if got := c.Load(sampleKey, sampleDay); got == nil || *got != *other {
		t.Errorf("after a second Save, loaded %v", got)
	}
}

// The file in testdata/v1 is as a release wrote it. If it stops loading, the format has
// changed and needs a new version.
func TestVersion1Opens(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	expectSample(t, Cache{dir}, sampleDay)
}

func TestEachPartOfTheKeyCounts(t *testing.T) {
	c, path := saved(t)
	for name, change := range map[string]func(*Key){
		"GPU": func(k *Key) { k.GPU += "x" }, "UUID": func(k *Key) { k.UUID += "x" }, "driver": func(k *Key) { k.Driver += "x" },
		"CPU": func(k *Key) { k.CPU += "x" }, "SIMD": func(k *Key) { k.SIMD += "x" }, "threads": func(k *Key) { k.Threads++ },
	} {
		key := sampleKey
		change(&key)
		must(t, os.Link(path, filepath.Join(c[0], key.fileName()))) // even under the right name
		if c.Load(key, sampleDay) != nil {
			t.Errorf("loaded the table of another %s", name)
		}
	}
}

func TestStaleTablesAreIgnored(t *testing.T) {
	c, _ := saved(t)
	expectSample(t, c, sampleDay.Add(maxAge-time.Hour))
	for _, age := range []time.Duration{maxAge + time.Hour, -maxAge - time.Hour} {
		if c.Load(sampleKey, sampleDay.Add(age)) != nil {
			t.Errorf("loaded a table of age %v", age)
		}
	}
}

func TestDamagedFilesAreIgnoredAndReplaced(t *testing.T) {
	c, path := saved(t)
	good, err := os.ReadFile(path)
	must(t, err)
	replace := func(old, with string) []byte { return bytes.Replace(good, []byte(old), []byte(with), 1) }
	for name, data := range map[string][]byte{
		"empty":            nil,
		"cut short":        good[:len(good)-1],
		"zeros":            make([]byte, len(good)),
		"null":             []byte("null"),
		"other JSON":       []byte(`[1, 2]`),
		"a changed digit":  replace(`"Launch":0.00001`, `"Launch":0.00002`),
		"an older version": replace(`"Version":1`, `"Version":0`),
		"a newer version":  replace(`"Version":1`, `"Version":2`),
		"too long":         slices.Concat(bytes.Repeat([]byte(" "), maxFileSize), good),
	} {
		must(t, os.WriteFile(path, data, 0o600))
		if c.Load(sampleKey, sampleDay) != nil {
			t.Errorf("%s: loaded", name)
		}
		must(t, c.Save(sampleKey, sample(), sampleDay))
		expectSample(t, c, sampleDay)
	}

	partial := sample()
	partial.Wire = Curve{}
	must(t, c.Save(sampleKey, partial, sampleDay))
	if c.Load(sampleKey, sampleDay) != nil {
		t.Error("loaded a table with a curve missing")
	}
}

// Permissions do not stop root, so files and directories stand in each other's way.
func TestUnwritableDirectories(t *testing.T) {
	underAFile, taken, good := filepath.Join(os.DevNull, "gompi"), t.TempDir(), t.TempDir()
	must(t, os.Mkdir(filepath.Join(taken, sampleKey.fileName()), 0o700))
	bad := Cache{underAFile, taken}
	if err := bad.Save(sampleKey, sample(), sampleDay); err == nil || bad.Load(sampleKey, sampleDay) != nil {
		t.Errorf("Save gave %v, or Load a table", err)
	}
	if entries, _ := os.ReadDir(taken); len(entries) != 1 {
		t.Errorf("a failed Save left %v", entries)
	}

	c := Cache{underAFile, taken, good}
	must(t, c.Save(sampleKey, sample(), sampleDay))
	expectSample(t, c, sampleDay)
}

func TestAnotherUsersDirectoryIsLeftAlone(t *testing.T) {
	c, _ := saved(t)
	if err := os.Chown(c[0], os.Getuid()+1, -1); err != nil {
		t.Skip(err)
	}
	if err := c.Save(sampleKey, sample(), sampleDay); err == nil || c.Load(sampleKey, sampleDay) != nil {
		t.Errorf("Save gave %v, or Load a table", err)
	}
}

func TestConcurrentWriters(t *testing.T) {
	c, _ := saved(t)
	var wg sync.WaitGroup
	for writer := range 8 {
		wg.Go(func() {
			mine := sample()
			mine.Launch *= float64(writer + 1)
			mine.Queue *= float64(writer + 1)
			for range 25 {
				if err := c.Save(sampleKey, mine, sampleDay); err != nil {
					t.Error(err)
				}
				if got := c.Load(sampleKey, sampleDay); got == nil || !near(got.Launch, 5*got.Queue) {
					t.Errorf("loaded %v, which nobody wrote", got)
					return
				}
			}
		})
	}
	wg.Wait()
	if entries, _ := os.ReadDir(c[0]); len(entries) != 1 {
		t.Errorf("the writers left %v", entries)
	}
}

func TestUserCache(t *testing.T) {
	home, temp := t.TempDir(), t.TempDir()
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("HOME", home)
	t.Setenv("TMPDIR", temp)
	if c := UserCache(); len(c) != 2 || !strings.HasPrefix(c[0], home) || filepath.Dir(c[1]) != temp {
		t.Errorf("with a home: %v", c)
	}
	t.Setenv("HOME", "")
	if c := UserCache(); len(c) != 1 || filepath.Dir(c[0]) != temp {
		t.Errorf("without a home: %v", c)
	}
}
