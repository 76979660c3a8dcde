package compare

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// preamble starts each fake program. It logs the arguments. The function answer prints its argument as the time of
// every cell that they name, after calling the function before with the operation and the size. The function nth
// picks its nth argument in the program's nth launch.
const preamble = `#!/bin/sh
echo "$name $*" >>"$DIR/log"
words=$(echo "$*" | sed 's/-n [0-9]*//; s/--mca [^ ]* [^ ]*//g; s/,/ /g')
before() { :; }
nth() { shift $(($(grep -c "^$name " "$DIR/log") - 1)); echo "$1"; }
answer() {
	echo ready
	for word in $words; do
		case $word in
		*reduce|reducescatter|bcast|allgather|alltoall|sendrecv) operation=$word;;
		*[!0-9]*) ;;
		*) before "$operation" "$word"; echo "noise {\"collective\":\"$operation\",\"bytes\":$word,\"us\":$1} noise";;
		esac
	done
}
`

// fakes are scripts in place of gompibench, of the compiler and of the launchers of some installed peers.
type fakes struct {
	Options
	t *testing.T
}

// install takes the body of each script, by the name gompi or that of a library.
func install(t *testing.T, bodies map[string]string) *fakes {
	dir := filepath.Join(t.TempDir(), "a b,$(c)") // a shell would not leave this name alone
	t.Setenv("DIR", dir)
	t.Setenv("CC", "true")
	for name, body := range bodies {
		check(os.MkdirAll(filepath.Join(dir, name, "lib"), 0o700))
		check(os.MkdirAll(filepath.Join(dir, name, "bin"), 0o700))
		text := strings.Replace(preamble, "\n", "\nname="+name+"\n", 1) + body
		check(os.WriteFile(filepath.Join(dir, name, "bin/mpiexec"), []byte(text), 0o700))
	}
	return &fakes{Options{
		Rounds: 1, Sizes: []int{64}, Batch: time.Microsecond, Timeout: time.Hour, BindTo: "none",
		Gompibench: filepath.Join(dir, "gompi/bin/mpiexec"), Installed: dir, Sources: os.DirFS("../../peers"),
	}, t}
}

func output(results, warnings *strings.Builder, asJSON bool) Output {
	return Output{Results: results, Warnings: warnings, JSON: asJSON, Progress: func(int, int) {}}
}

func (f *fakes) run(asJSON bool, cases ...string) (results, warnings string, err error) {
	var out, errs strings.Builder
	err = must(New(f.Options, cases)).Run(f.t.Context(), output(&out, &errs, asJSON))
	return out.String(), errs.String(), err
}

// succeed returns the JSON lines of some cases.
func (f *fakes) succeed(cases ...string) string {
	f.t.Helper()
	results, warnings, err := f.run(true, cases...)
	if err != nil {
		f.t.Fatalf("%v\n%s", err, warnings)
	}
	return results
}

// launches returns the logged command lines that start with some text.
func (f *fakes) launches(prefix string) (lines []string) {
	for line := range strings.Lines(string(must(os.ReadFile(filepath.Join(f.Installed, "log"))))) {
		if strings.HasPrefix(line, prefix) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines
}

// linesOf decodes the JSON lines that have a field.
func linesOf[T any](results, field string) (values []T) {
	for line := range strings.Lines(results) {
		if strings.Contains(line, `"`+field+`":`) {
			var v T
			check(json.Unmarshal([]byte(line), &v))
			values = append(values, v)
		}
	}
	return values
}
