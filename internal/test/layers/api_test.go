package layers

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add what is new in the API to "+apiFile)

// apiFile lists what programs may rely on. A line that has been released is never removed.
const apiFile = "../../../api.txt"

func TestTheAPIIsAsRecorded(t *testing.T) {
	present, recorded := PublicAPI(t), ReadAPI(t, apiFile)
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
