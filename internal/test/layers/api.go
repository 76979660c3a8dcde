// Package layers checks the module's source as a whole: the import graph against the layers
// of docs/architecture.md, the public API against api.txt, and the rules of style that no
// linter has. It keeps no state.
package layers

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/test/source"
)

const module = source.Module + "/"

// PublicAPI describes what the module exports now, in the lines that api.txt has for it.
func PublicAPI(t *testing.T) (lines []string) {
	for _, p := range publicPackages(t) {
		for _, name := range p.Scope().Names() {
			if o := p.Scope().Lookup(name); o.Exported() {
				lines = append(lines, features(o)...)
			}
		}
	}
	return lines
}

// ReadAPI returns the lines of an api.txt.
func ReadAPI(t *testing.T, file string) []string {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

// IsInternal reports whether an import path is closed to other modules.
func IsInternal(path string) bool { return slices.Contains(strings.Split(path, "/"), "internal") }

// publicPackages returns the packages that other modules can import.
func publicPackages(t *testing.T) (packages []*types.Package) {
	libraries := source.Go(t, "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...")
	public := slices.DeleteFunc(strings.Fields(libraries), IsInternal)
	exportFiles := map[string]string{}
	for line := range strings.Lines(source.Go(t, append([]string{"list", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, public...)...)) {
		path, file, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		exportFiles[path] = file
	}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exportFiles[path]) })
	for _, path := range public {
		p, err := from.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		packages = append(packages, p)
	}
	return packages
}

// spell returns a type without the names of parameters, which callers do not depend on.
func spell(t types.Type) string {
	s, ok := t.(*types.Signature)
	if !ok {
		return types.TypeString(t, (*types.Package).Name)
	}
	list := func(tuple *types.Tuple, variadic bool) string {
		var all []string
		for v := range tuple.Variables() {
			all = append(all, spell(v.Type()))
		}
		if variadic {
			last := len(all) - 1
			all[last] = "..." + strings.TrimPrefix(all[last], "[]")
		}
		return "(" + strings.Join(all, ", ") + ")"
	}
	return "func" + typeParams(s.TypeParams()) + list(s.Params(), s.Variadic()) + " " + list(s.Results(), false)
}

func typeParams(params *types.TypeParamList) (text string) {
	for p := range params.TypeParams() {
		text += fmt.Sprintf("[%v %s]", p, spell(p.Constraint().Underlying()))
	}
	return text
}

// features returns a line for each thing about an object that a program can depend on.
func features(o types.Object) []string {
	name := strings.TrimPrefix(o.Pkg().Path(), module) + "." + o.Name()
	switch o := o.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, spell(o.Type()), o.Val().ExactString())}
	case *types.Var:
		return []string{name + " var " + spell(o.Type())}
	case *types.Func:
		return []string{name + " " + spell(o.Type())}
	}
	t, kind := types.Unalias(o.Type()), ""
	if named, ok := t.(*types.Named); ok {
		kind = typeParams(named.TypeParams())
	}
	var lines []string
	if s, ok := t.Underlying().(*types.Struct); ok {
		kind += "struct"
		for field := range s.Fields() {
			if field.Exported() {
				lines = append(lines, fmt.Sprintf("%s.%s field %s", name, field.Name(), spell(field.Type())))
			}
		}
	} else {
		kind += spell(t.Underlying())
	}
	lines = append(lines, name+" type "+kind)
	if types.Comparable(t) {
		lines = append(lines, name+" is comparable")
	}
	for receiver, set := range map[string]types.Type{"value": t, "pointer": types.NewPointer(t)} {
		for m := range types.NewMethodSet(set).Methods() {
			onValue := types.NewMethodSet(t).Lookup(m.Obj().Pkg(), m.Obj().Name()) != nil
			if m.Obj().Exported() && onValue == (receiver == "value") {
				lines = append(lines, fmt.Sprintf("%s.%s %s method %s", name, m.Obj().Name(), receiver, spell(m.Type())))
			}
		}
	}
	return lines
}
