package layers

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add what is new in the API to "+apiFile)

// apiFile lists what programs may rely on. A line that a release has had stays for good.
const apiFile = "../../../api.txt"

// publicPackages returns the packages that other modules can import.
func publicPackages(t *testing.T) (packages []*types.Package) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	from := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	for line := range strings.Lines(string(out)) {
		words := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		path := words[0]
		if files[path] = words[2]; strings.HasPrefix(path, module) && !strings.Contains(path, "/internal/") && words[1] != "main" {
			p, err := from.Import(path)
			if err != nil {
				t.Fatal(err)
			}
			packages = append(packages, p)
		}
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
		if last := len(all) - 1; variadic {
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
	if lines = append(lines, name+" type "+kind); types.Comparable(t) {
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

func TestTheAPIIsAsRecorded(t *testing.T) {
	var present []string
	for _, p := range publicPackages(t) {
		for _, name := range p.Scope().Names() {
			if o := p.Scope().Lookup(name); o.Exported() {
				present = append(present, features(o)...)
			}
		}
	}
	text, err := os.ReadFile(apiFile)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range recorded {
		if !slices.Contains(present, line) {
			t.Errorf("this is gone or has changed, which breaks programs: %s", line)
		}
	}
	for _, line := range present {
		if !slices.Contains(recorded, line) && !*record {
			t.Errorf("this is new: unexport it, or commit to it with make api: %s", line)
		}
	}
	if *record {
		all := slices.Compact(slices.Sorted(slices.Values(append(recorded, present...))))
		if err := os.WriteFile(apiFile, []byte(strings.Join(all, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
