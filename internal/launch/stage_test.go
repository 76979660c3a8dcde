package launch

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/launch/mux"
)

func TestLocate(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
		return path
	}
	sent, current, stale := write("sent", "new"), write("current", "new"), write("stale", "old")
	sum, _, _ := digest(sent)
	for _, c := range []struct {
		name, digest string
		staged       bool
		want         string // what the program holds, or part of the error
	}{
		{name: current, digest: sum, want: "new"},
		{name: stale, digest: sum, want: "new", staged: true},
		{name: "./missing", digest: sum, want: "new", staged: true},
		{name: "missing", digest: sum, want: "new", staged: true},
		{name: "stale", digest: sum, want: "old"}, // the host's own, from PATH
		{name: stale, want: "old"},
		{name: "./missing", want: "use --stage"},
		{name: "./missing", digest: "other", want: "changed while it was being copied"},
	} {
		near, far := net.Pipe()
		mux.New(near, near, time.Minute, func(_ uint32, s *mux.Stream) { go sendFile(s, sent) })
		a := &agent{
			agentArgs:  agentArgs{StageDir: t.TempDir()},
			assignment: assignment{Programs: []Program{{Argv: []string{c.name}}}, Originals: []programFile{{"/launcher/only/program", c.digest}}},
			session:    mux.New(far, far, time.Minute, nil),
			env:        []string{"PATH=" + dir},
		}
		got := a.locate(0, false)
		near.Close()
		if got.err != nil {
			if !strings.Contains(got.err.Error(), c.want) {
				t.Errorf("%+v: got %v", c, got.err)
			}
		} else if text, _ := os.ReadFile(got.path); string(text) != c.want || strings.HasPrefix(got.path, a.StageDir) != c.staged {
			t.Errorf("%+v: got %s, which holds %q", c, got.path, text)
		}
	}
}
