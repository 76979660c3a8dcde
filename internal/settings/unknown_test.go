package settings

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/test/source"
)

func TestUnknown(t *testing.T) {
	got := Unknown([]string{
		"GOMPI_TRANSPROT=tcp", "gompi_log=info", "GOMPI_Tls=1", "GOMPI_TRANSPROT=shm", "GOMPI_=1", "GOMPI_LOG =info",
		"GOMPI_TRANSPORT=tcp", "GOMPI_TEST_SEED=1", "GOMPI_EMPTY=", "GOMPI_NO_VALUE", "GOMPIBENCH=1", "EBROOTGOMPI=/opt", "A=GOMPI_B=1", "",
	})
	if want := []string{"GOMPI_", "GOMPI_LOG ", "GOMPI_TRANSPROT", "GOMPI_Tls", "gompi_log"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestNearest(t *testing.T) {
	cases := map[string]string{
		"TRANSPROT": "TRANSPORT", "TRANSPORTS": "TRANSPORT", "TSL": "TLS", "ALGO": "ALGORITHM", "TIMEOUT": "INIT_TIMEOUT",
		"LOG_LEVEL": "LOG", "SECRETFILE": "SECRET_FILE", "RDV_DIR": "RENDEZVOUS_DIR", "WORLD_SIZE": "SIZE", "PORT": "PORTS",
		"SOCKETS": "TCP_SOCKETS", "ADDRESS": "ADDR", "TRACE_CALS": "TRACE_CALLS",
	}
	for given, want := range cases {
		if got := Nearest(prefix + given); got != prefix+want {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
	for _, name := range known {
		if got := Nearest(strings.ToLower(name)); got != name {
			t.Errorf("%s in lower case: got %s", name, got)
		}
	}
}

func TestEveryVariableInTheModuleIsKnown(t *testing.T) {
	// Tests and documents use these as examples of variables that gompi does not know.
	examples := []string{"GOMPI_TRANSPROT", "GOMPI_RANKING"}
	variable := regexp.MustCompile(`GOMPI_[A-Z0-9_]*[A-Z0-9]`)
	root := source.Root(t)
	ci, err := filepath.Glob(filepath.Join(root, ".ci", "*"))
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]bool{}
	for _, path := range slices.Concat(source.Files(t), ci) {
		if path == filepath.Join(root, "internal", "settings", "unknown_test.go") || path == filepath.Join(root, "internal", "settings", "unknown.go") {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range variable.FindAll(text, -1) {
			name := string(match)
			if !found[name] && name+"_" != testPrefix && !slices.Contains(examples, name) && len(Unknown([]string{name + "=1"})) > 0 {
				t.Errorf("%s names %s, of which Init would warn: add it to known in internal/settings/unknown.go", path, name)
			}
			found[name] = true
		}
	}
	if !found[Transport.variable] || !found["GOMPI_PTXAS"] {
		t.Errorf("the search has missed files: it found only %v", found)
	}
}
