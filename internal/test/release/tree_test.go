//go:build release

package release

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/test/source"
)

var commit = flag.String("release", "", "the released `commit`, which the Makefile names")

// A tree is the root directory of one version of the module.
type tree string

// released is set by TestMain.
var released tree

func workingTree(t *testing.T) tree { return tree(source.Root(t)) }

func TestMain(m *testing.M) {
	flag.Parse()
	dir, err := os.MkdirTemp("", "release")
	if err != nil {
		log.Fatal(err)
	}
	status := 1
	if err := unpack(dir); err != nil {
		log.Print(err)
	} else {
		released = tree(dir)
		status = m.Run()
	}
	_ = os.RemoveAll(dir) // it is temporary either way
	os.Exit(status)
}

// unpack writes the released commit's files to dir.
func unpack(dir string) error {
	if *commit == "" {
		return errors.New("-release is not set: run make test-release")
	}
	archive := filepath.Join(dir, "release.tar")
	if out, err := exec.Command("git", "-C", "../../..", "archive", "-o", archive, *commit).CombinedOutput(); err != nil {
		return fmt.Errorf("cannot read the released commit %s from git's history (a shallow clone needs git fetch --unshallow): %w\n%s", *commit, err, out)
	}
	if out, err := exec.Command("tar", "-xf", archive, "-C", dir).CombinedOutput(); err != nil {
		return fmt.Errorf("unpacking the release: %w\n%s", err, out)
	}
	return nil
}

// run returns all that a program prints, and an error unless it exits with status 0.
func run(t *testing.T, env []string, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = env
	out, err := cmd.CombinedOutput()
	return string(out), errors.Join(err, ctx.Err())
}

func (r tree) path(name string) string { return filepath.Join(string(r), name) }

// build returns the path of the executable of one of the tree's commands.
func (r tree) build(t *testing.T, command string) string {
	executable := filepath.Join(t.TempDir(), command)
	source.GoIn(t, string(r), "build", "-o", executable, "./cmd/"+command)
	return executable
}

// goFiles returns the Go files, for all platforms, of the packages that match a pattern and
// that keep accepts. keep gets a package's import path and all that it imports, even indirectly.
func (r tree) goFiles(t *testing.T, pattern string, keep func(path string, deps []string) bool) (files []string) {
	for line := range strings.Lines(source.GoIn(t, string(r), "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, pattern)) {
		words := strings.Fields(line)
		if !keep(words[0], words[1:]) {
			continue
		}
		found, err := filepath.Glob(filepath.Join(r.path(strings.TrimPrefix(words[0], source.Module)), "*.go"))
		check(t, err)
		files = append(files, found...)
	}
	return files
}

// production parses the code that matches a pattern, without tests and the packages that support them.
func (r tree) production(t *testing.T, pattern string) (files []*ast.File) {
	for _, name := range r.goFiles(t, pattern, func(_ string, deps []string) bool { return !slices.Contains(deps, "testing") }) {
		if !strings.HasSuffix(name, "_test.go") {
			files = append(files, parse(t, name))
		}
	}
	return files
}

// outsideModule returns the directory of a new module that depends on the tree through a
// replace directive. The directory has the given files, and its go.mod is complete for them.
func (r tree) outsideModule(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, text := range files {
		write(t, filepath.Join(dir, name), text)
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		write(t, filepath.Join(dir, name), read(t, r.path(name)))
	}
	source.GoIn(t, dir, "mod", "edit", "-module", outsidePath, "-require", source.Module+"@v0.0.0", "-replace", source.Module+"="+string(r))
	source.GoIn(t, dir, "list", "-mod=mod", "-deps", "-test", "./...")
	return dir
}

// outsidePath is below the module's own path, so that Go lets the released tests import our
// internal packages that support tests. TestExamples allows no other internal import.
const outsidePath = source.Module + "/released"

func parse(t *testing.T, name string) *ast.File {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	check(t, err)
	return file
}

// stringOf returns the value of a string literal, and "" for any other node.
func stringOf(n ast.Node) string {
	literal, ok := n.(*ast.BasicLit)
	if !ok || literal.Kind != token.STRING {
		return ""
	}
	text, _ := strconv.Unquote(literal.Value) // the parser has checked it
	return text
}

// nonsense is neither the name of a flag nor a value that any list of choices has.
const nonsense = "zzz-nonsense"

var word = regexp.MustCompile(`\w+([.-]\w+)*`)

// valuesToTry returns values that a flag or a variable may accept, given its complaint about
// nonsense. Such a complaint lists the choices, or gives the limits or an example.
func valuesToTry(complaint string) []string {
	return sortedSet(append(word.FindAllString(complaint, -1), "0", "1", "true", "false", "1s"))
}

func sortedSet(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	text, err := os.ReadFile(name)
	check(t, err)
	return string(text)
}

func write(t *testing.T, name, text string) {
	check(t, os.MkdirAll(filepath.Dir(name), 0o700))
	check(t, os.WriteFile(name, []byte(text), 0o600))
}
