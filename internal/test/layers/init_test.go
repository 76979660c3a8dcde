package layers

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/test/source"
)

// hiddenEffects returns the init statements of ifs and switches that have an effect which
// the if or switch does not then test. A reader takes `if f(); err != nil` to test f's error.
func hiddenEffects(file *ast.File) (hidden []ast.Stmt) {
	for node := range ast.Preorder(file) {
		var init ast.Stmt
		var tested []ast.Node
		switch s := node.(type) {
		case *ast.IfStmt:
			init, tested = s.Init, []ast.Node{s.Cond}
		case *ast.TypeSwitchStmt:
			init, tested = s.Init, []ast.Node{s.Assign}
		case *ast.SwitchStmt:
			init = s.Init
			if s.Tag != nil {
				tested = append(tested, s.Tag)
			}
			for _, clause := range s.Body.List {
				for _, e := range clause.(*ast.CaseClause).List {
					tested = append(tested, e)
				}
			}
		}
		if init != nil && !assignsWhatIsTested(init, tested) {
			hidden = append(hidden, init)
		}
	}
	return hidden
}

func assignsWhatIsTested(init ast.Stmt, tested []ast.Node) bool {
	assignment, ok := init.(*ast.AssignStmt)
	if !ok || assignment.Tok != token.DEFINE && assignment.Tok != token.ASSIGN {
		return false
	}
	return slices.ContainsFunc(assignment.Lhs, func(operand ast.Expr) bool {
		return slices.ContainsFunc(tested, func(n ast.Node) bool { return uses(n, types.ExprString(operand)) })
	})
}

// uses reports whether an expression within n is spelt as operand is.
func uses(n ast.Node, operand string) (found bool) {
	ast.Inspect(n, func(n ast.Node) bool {
		if e, ok := n.(ast.Expr); ok && types.ExprString(e) == operand {
			found = true
		}
		if selector, ok := n.(*ast.SelectorExpr); ok { // the field in x.err is not the variable err
			found = found || uses(selector.X, operand)
			return false
		}
		return !found
	})
	return found
}

func TestNoInitStatementHidesASideEffect(t *testing.T) {
	positions := token.NewFileSet()
	for _, path := range source.Files(t) {
		if !strings.HasSuffix(path, ".go") {
			continue
		}
		file, err := parser.ParseFile(positions, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		if ast.IsGenerated(file) {
			continue
		}
		for _, init := range hiddenEffects(file) {
			t.Errorf("%v: the condition does not test this init statement: put the statement on a line of its own", positions.Position(init.Pos()))
		}
	}
}

func TestHiddenEffects(t *testing.T) {
	for statement, want := range map[string]int{
		"if x > 0 {}":                                  0,
		"if err := f(); err != nil {}":                 0,
		"if n, err = f(); err != nil {}":               0,
		"if s.a[i] = f(); len(s.a[i].b) > 0 {}":        0,
		"if *p = f(); *p == nil {}":                    0,
		"if s = f(); s.done {}":                        0,
		"switch x := f(); x {}":                        0,
		"switch x = f(); { case y: case x > 0: }":      0,
		"switch x := f(); y := x.(type) {}":            0,
		"for i++; ok; {}":                              0,
		"if f(); err != nil {}":                        1,
		"if n++; n > 3 {}":                             1,
		"if n += 2; n > 3 {}":                          1,
		"if c <- 1; len(c) > 0 {}":                     1,
		"if done = true; err != nil {}":                1,
		"if x := f(); ok { g(x) }":                     1,
		"if _ = f(); ok {}":                            1,
		"if err = f(); s.err != nil {}":                1,
		"if s.a = f(); s.b {}":                         1,
		"if a[0] = f(); a[1] {}":                       1,
		"if ok {} else if f(); ok {}":                  1,
		"switch x = f(); { case y: g(x) }":             1,
		"switch f(); x.(type) {}":                      1,
		"go func() { if f(); ok { if g(); ok {} } }()": 2,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() { "+statement+" }", 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := len(hiddenEffects(file)); got != want {
			t.Errorf("%s: found %d hidden effects, want %d", statement, got, want)
		}
	}
}
