package opencl

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const childVariable = "GOMPI_TEST_OPENCL_CHILD"

// inChild reports whether this is a process that runs the test alone, and so has loaded no runtime. Otherwise it starts
// one with more variables, and fails the test unless that passes.
func inChild(t *testing.T, variables ...string) bool {
	t.Helper()
	if os.Getenv(childVariable) != "" {
		return true
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.timeout=2m", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$")
	child.Env = append(append(os.Environ(), childVariable+"=1"), variables...)
	switch out, err := child.CombinedOutput(); {
	case err == nil && strings.Contains(string(out), "--- SKIP: "+t.Name()):
		t.Skipf("the child:\n%s", out)
	case err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()):
		t.Errorf("the child: %v\n%s", err, out)
	}
	return false
}
