//go:build release

package release

import (
	"go/ast"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/test/layers"
	"github.com/gompirun/gompi/internal/test/source"
)

func TestAPI(t *testing.T) {
	promised, present := layers.ReadAPI(t, released.path("api.txt")), layers.PublicAPI(t)
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("this was released, and is gone or has changed: %s", line)
		}
	}
	t.Logf("%d lines of api.txt", len(promised))
}

// TestExamples runs the released example programs' tests, and the Example functions of the
// released public packages, in a module of their own that depends on the working tree.
func TestExamples(t *testing.T) {
	current := workingTree(t)
	var names []string
	check(t, fs.WalkDir(os.DirFS(string(released)), "examples", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	for _, file := range released.goFiles(t, "./...", func(path string, _ []string) bool { return !layers.IsInternal(path) }) {
		name, err := filepath.Rel(string(released), file)
		check(t, err)
		if strings.HasSuffix(name, "_test.go") && slices.ContainsFunc(parse(t, file).Decls, isExample) {
			names = append(names, name)
		}
	}

	support := testSupport(t)
	files := map[string]string{}
	for _, name := range names {
		files[name] = read(t, released.path(name))
		if !strings.HasSuffix(name, ".go") {
			continue
		}
		for _, spec := range parse(t, released.path(name)).Imports {
			imported := stringOf(spec.Path)
			replacement := imported
			switch relative, ours := strings.CutPrefix(imported, source.Module+"/"); {
			case ours && strings.HasPrefix(relative, "examples/"):
				replacement = outsidePath + "/" + relative
			case ours && layers.IsInternal(relative):
				replacement = support[path.Base(relative)]
			}
			if replacement == "" {
				t.Fatalf("the released %s imports %s, and internal/test has no package of that name", name, imported)
			}
			files[name] = strings.Replace(files[name], spec.Path.Value, strconv.Quote(replacement), 1)
		}
	}
	t.Logf("\n%s", source.GoIn(t, current.outsideModule(t, files), "test", "-vet=off", "-count=1", "./..."))
}

func isExample(d ast.Decl) bool {
	f, ok := d.(*ast.FuncDecl)
	return ok && f.Recv == nil && strings.HasPrefix(f.Name.Name, "Example")
}

// testSupport returns the import paths of the working tree's packages in internal/test, by
// name. The released tests use these to start ranks, since the released ones are built on
// internals that have changed since.
func testSupport(t *testing.T) map[string]string {
	byName := map[string]string{}
	for imported := range strings.FieldsSeq(source.Go(t, "list", "./internal/test/...")) {
		byName[path.Base(imported)] = imported
	}
	return byName
}
