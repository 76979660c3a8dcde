package compare

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func save(t *testing.T, lines string) string {
	path := filepath.Join(t.TempDir(), "run.json")
	check(os.WriteFile(path, []byte(lines), 0o600))
	return path
}

func TestACombinedCellHasTheMedianOfItsRuns(t *testing.T) {
	var files []string
	for _, times := range [][2]int{{1, 4}, {2, 2}, {10, 30}} {
		f := install(t, map[string]string{"gompi": fmt.Sprint("answer ", times[0]), "mpich": fmt.Sprint("answer ", times[1])})
		files = append(files, save(t, f.succeed("shm,inplace,bcast,sendrecv")))
	}
	var results strings.Builder
	check(Combine(files, output(&results, nil, true)))
	rows, whole := linesOf[row](results.String(), "peers_us"), linesOf[summary](results.String(), "operations")
	if r := rows[0]; len(rows) != 1 || r.Runs != 3 || r.Micros != 2 || r.PeerMicros != 4 || r.Ratio != 3 || r.Beside.Ratio != 3 ||
		!slices.Equal(r.Ratios, []float64{4, 1, 3}) || whole[0].GeometricMean != 3 || len(linesOf[failure](results.String(), "left_out")) != 1 {
		t.Errorf("got\n%s", &results)
	}
}

func TestBadRunsAreExplained(t *testing.T) {
	for lines, want := range map[string]string{
		"":                   "has no results",
		"{}\noperation size": "run.json, line 2",
		`{"case":"shm","operation":"bcast","us":1,"peers_us":{"p":1}}`: "a ratio above 0",
	} {
		if err := Combine([]string{save(t, lines)}, Output{}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", lines, err, want)
		}
	}
}
