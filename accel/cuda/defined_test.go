package cuda

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/test/exprtest"
)

// TestAssemblerTakesDefinedOperators needs no GPU, but GOMPI_PTXAS: the path of NVIDIA's assembler.
func TestAssemblerTakesDefinedOperators(t *testing.T) {
	ptxas := os.Getenv("GOMPI_PTXAS")
	if ptxas == "" {
		t.Skip("GOMPI_PTXAS is not set")
	}
	kernels := slices.Concat(exprtest.Samples(), exprtest.Every())
	for seed := range uint64(2 * exprtest.Layouts) {
		kernels = append(kernels, exprtest.Random(seed))
	}
	file := filepath.Join(t.TempDir(), "operator.ptx")
	for i, k := range kernels {
		if err := os.WriteFile(file, []byte(k.Program.Compile(generator)), 0o600); err != nil {
			t.Fatal(err)
		}
		arch := []string{"sm_90", "sm_75", "sm_120"}[i%3]
		out, err := exec.CommandContext(t.Context(), ptxas, "-v", "-arch", arch, "-o", file+".cubin", file).CombinedOutput()
		if err != nil || strings.Contains(string(out), "warning") {
			t.Fatalf("%s on %s: %v\n%s", k.Name, arch, err, out)
		}
		t.Logf("%s, %d steps:\n%s", k.Name, len(k.Program.Steps), out)
	}
}
