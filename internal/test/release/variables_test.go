//go:build release

package release

import (
	"go/ast"
	"go/types"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/test/source"
)

// A probe is a program that calls comm.Init of one tree. It is a test binary, because one of
// those can log each variable that it reads, however the name was put together.
type probe struct {
	executable, home string
	read             map[string]bool // the variables that any run has read
}

func newProbe(t *testing.T, r tree) *probe {
	p := &probe{executable: filepath.Join(t.TempDir(), "probe"), home: t.TempDir(), read: map[string]bool{}}
	dir := r.outsideModule(t, map[string]string{"probe_test.go": read(t, "testdata/probe_test.go")})
	source.GoIn(t, dir, "test", "-vet=off", "-c", "-o", p.executable)
	return p
}

// run returns what the probe prints in an environment, and whether Init succeeds there.
func (p *probe) run(t *testing.T, env ...string) (output string, ok bool) {
	log := filepath.Join(p.home, "log")
	output, err := run(t, append([]string{"HOME=" + p.home}, env...), p.executable, "-test.testlogfile="+log)
	for line := range strings.Lines(read(t, log)) {
		if name, found := strings.CutPrefix(strings.TrimSpace(line), "getenv "); found {
			p.read[name] = true
		}
	}
	return output, err == nil
}

var variableName = regexp.MustCompile(`^([A-Z][A-Z0-9]*(?:_[A-Za-z0-9]+)+|GO[A-Z]+)(?:=|$)`)

// namedVariables returns the variables whose whole names are string literals in a tree's code.
func namedVariables(t *testing.T, r tree) map[string]bool {
	names := map[string]bool{}
	for _, file := range r.production(t, "./...") {
		ast.Inspect(file, func(n ast.Node) bool {
			if match := variableName.FindStringSubmatch(stringOf(n)); match != nil {
				names[match[1]] = true
			}
			call, ok := n.(*ast.CallExpr)
			if !ok {
				return true
			}
			switch types.ExprString(call.Fun) {
			case "errors.New": // the text may be an error code in capitals
				return false
			case "os.Getenv", "os.LookupEnv", "os.Setenv":
				names[stringOf(call.Args[0])] = true
			}
			return true
		})
	}
	delete(names, "")
	return names
}

var (
	holdsRank  = regexp.MustCompile(`(RANK|PROCID|INDEX|STEP_ID)$`)
	holdsCount = regexp.MustCompile(`(SIZE|NUM_TASKS|NUM_NODES|NRANKS)$`)
)

// onlyRank returns an environment in which the launchers that the variables belong to all
// say that the process is the only rank of its job. Init then reads their other variables.
func onlyRank(variables map[string]bool) (env []string) {
	for name := range variables {
		switch {
		case strings.HasPrefix(name, "GOMPI_"):
		case holdsRank.MatchString(name):
			env = append(env, name+"=0")
		case holdsCount.MatchString(name):
			env = append(env, name+"=1")
		}
	}
	return env
}

// compareValues sets a variable to nonsense, and to each value that the release's complaint
// suggests. The working tree must accept what the release accepts. If the release rejects
// nonsense with an error that names the variable, the working tree must do the same.
func compareValues(t *testing.T, then, now *probe, base []string, name string) {
	with := func(value string) []string { return append(slices.Clip(base), name+"="+value) }
	values := []string{nonsense}
	if complaint, ok := then.run(t, with(nonsense)...); !ok && strings.Contains(complaint, name) {
		values = valuesToTry(complaint)
		if output, ok := now.run(t, with(nonsense)...); ok || !strings.Contains(output, name) {
			t.Errorf("with a bad %s, the release says:\n%sand the working tree says:\n%s", name, complaint, output)
		}
	}
	for _, value := range values {
		_, accepted := then.run(t, with(value)...)
		if output, ok := now.run(t, with(value)...); accepted && !ok {
			t.Errorf("the release accepts %s=%s, and the working tree says:\n%s", name, value, output)
		}
	}
}

func TestVariablesThatAreRead(t *testing.T) {
	current := workingTree(t)
	then, now := newProbe(t, released), newProbe(t, current)
	namedThen, namedNow := namedVariables(t, released), namedVariables(t, current)
	for _, p := range []*probe{then, now} {
		if output, ok := p.run(t); !ok || len(p.read) == 0 {
			t.Fatalf("Init failed in an empty environment, or read no variable:\n%s", output)
		}
	}
	known := maps.Clone(namedThen)
	maps.Copy(known, then.read)
	for _, base := range [][]string{nil, onlyRank(known)} {
		for _, name := range slices.Sorted(maps.Keys(then.read)) {
			if strings.HasPrefix(name, "GOMPI_") {
				compareValues(t, then, now, base, name)
			}
		}
	}

	for name := range then.read {
		if !now.read[name] {
			t.Errorf("the released Init reads %s, and the working tree's does not", name)
		}
	}
	// The others matter only with a GPU, a terminal, Slurm or several hosts.
	var others []string
	for _, name := range slices.Sorted(maps.Keys(namedThen)) {
		if then.read[name] {
			continue
		}
		others = append(others, name)
		if !namedNow[name] && !now.read[name] {
			t.Errorf("the released code names the variable %s, and the working tree's does not", name)
		}
	}
	t.Logf("seen to be read: %s", slices.Sorted(maps.Keys(then.read)))
	t.Logf("only found in the source: %s", others)
}

func TestVariablesThatRanksGet(t *testing.T) {
	current := workingTree(t)
	given := func(r tree) (names []string) {
		output, err := run(t, []string{"PATH=" + os.Getenv("PATH")}, r.build(t, "gompirun"), "-n", "1", "env")
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		for line := range strings.Lines(output) {
			name, _, _ := strings.Cut(line, "=")
			names = append(names, name)
		}
		return names
	}
	then, now := given(released), given(current)
	for _, name := range then {
		if !slices.Contains(now, name) {
			t.Errorf("the released gompirun gives its ranks %s, and the working tree's does not", name)
		}
	}
	t.Logf("variables: %s", then)
}
