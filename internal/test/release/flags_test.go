//go:build release

package release

import (
	"go/ast"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A flagParser is a command of one tree. It is given flags together with a request for help,
// so it parses them and exits without starting any work.
type flagParser struct {
	executable    string
	before, after []string // the arguments around the flags
}

// parse returns what the command prints, and whether it accepts the flags.
func (p flagParser) parse(t *testing.T, flags ...string) (output string, accepted bool) {
	output, err := run(t, []string{}, p.executable, slices.Concat(p.before, flags, p.after)...)
	return output, err == nil
}

func (p flagParser) accepts(t *testing.T, flags ...string) bool {
	_, accepted := p.parse(t, flags...)
	return accepted
}

// valueWithFields matches values such as ppr:N:node and 8:1M:4.
var valueWithFields = regexp.MustCompile(`\w+(:\w+)+`)

// acceptedForms returns ways to give a flag that the command accepts: alone or with each of
// the values that it takes, and with one dash or two.
func (p flagParser) acceptedForms(t *testing.T, name, help string) (forms [][]string) {
	values := []string{nonsense}
	if complaint, accepted := p.parse(t, "-"+name+"="+nonsense); !accepted {
		values = append(valuesToTry(complaint+help), "NAME=value")
		for _, pattern := range valueWithFields.FindAllString(complaint+help, -1) {
			values = append(values, strings.ReplaceAll(pattern, ":N:", ":1:"))
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return !p.accepts(t, "-"+name+"="+value) })
	for _, value := range values {
		forms = append(forms, []string{"-" + name + "=" + value})
	}
	others := [][]string{{"-" + name}, {"--" + name}}
	if len(values) > 0 {
		others = append(others, []string{"--" + name + "=" + values[0]}, []string{"-" + name, values[0]}, []string{"-" + name, "NAME", "value"})
	}
	return append(forms, slices.DeleteFunc(others, func(form []string) bool { return !p.accepts(t, form...) })...)
}

func (p flagParser) mustAccept(t *testing.T, name string, forms [][]string) {
	if len(forms) == 0 {
		t.Errorf("found no value that the release accepts for -%s: add one to valuesToTry", name)
	}
	for _, form := range forms {
		if output, accepted := p.parse(t, form...); !accepted {
			t.Errorf("the release accepts %q, and the working tree says: %s", slices.Concat(p.before, form), output)
			return
		}
	}
}

// gompirun's help leaves out some spellings. So every word of every string in its source is
// tried as a flag, and counts as one unless the answer is the same as for nonsense.
func TestFlagsOfGompirun(t *testing.T) {
	current := workingTree(t)
	then := flagParser{executable: released.build(t, "gompirun"), before: []string{"--help"}}
	now := flagParser{executable: current.build(t, "gompirun"), before: then.before}

	var words, names []string
	for _, file := range released.production(t, "./cmd/gompirun/...") {
		for n := range ast.Preorder(file) {
			words = append(words, word.FindAllString(stringOf(n), -1)...)
		}
	}
	unknown, _ := then.parse(t, "-"+nonsense)
	for _, name := range sortedSet(words) {
		if output, _ := then.parse(t, "-"+name); output != strings.ReplaceAll(unknown, nonsense, name) {
			names = append(names, name)
			now.mustAccept(t, name, then.acceptedForms(t, name, ""))
		}
	}
	if !slices.Contains(names, "n") || len(names) > len(words)/2 {
		t.Fatalf("cannot tell the release's flags from other words: found %q", names)
	}
	t.Logf("flags: %s", names)
}

var (
	commandInHelp = regexp.MustCompile(`(?m)^  (\w+)  +\w`)
	flagInHelp    = regexp.MustCompile(`(?m)^  -(\S+).*\n(?:    .*\n)*`)
)

func TestFlagsOfGompibench(t *testing.T) {
	current := workingTree(t)
	then, now := released.build(t, "gompibench"), current.build(t, "gompibench")
	var overview string
	for _, request := range []string{"help", "-h", "-help", "--help"} {
		if output, accepted := (flagParser{executable: then}).parse(t, request); accepted {
			overview = output
			flagParser{executable: now}.mustAccept(t, request, [][]string{{request}})
		}
	}

	formsByHelp := map[string][][]string{} // many commands have the same flag
	commands := commandInHelp.FindAllStringSubmatch(overview, -1)
	for _, command := range commands {
		// A flag that is given without its value takes the first -h for that.
		before, after := command[1:], []string{"-h", "-h"}
		old, present := flagParser{then, before, after}, flagParser{now, before, after}
		help, _ := old.parse(t)
		flags := flagInHelp.FindAllStringSubmatch(help, -1)
		if len(flags) == 0 {
			t.Fatalf("found no flags in the release's help:\n%s", help)
		}
		for _, f := range flags {
			paragraph, name := f[0], f[1]
			if formsByHelp[paragraph] == nil {
				formsByHelp[paragraph] = old.acceptedForms(t, name, paragraph)
			}
			present.mustAccept(t, name, formsByHelp[paragraph])
		}
	}
	if len(commands) == 0 {
		t.Fatalf("found no commands in the release's help:\n%s", overview)
	}
	t.Logf("%d commands, with %d different flags", len(commands), len(formsByHelp))
}
