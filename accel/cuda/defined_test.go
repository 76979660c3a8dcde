package cuda

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/gompirun/gompi/internal/offload/driver"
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
		if err := os.WriteFile(file, []byte(k.Program.Compile(generator).Text), 0o600); err != nil {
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

func TestDefinedPacketsAreAlignedAndCoverEverything(t *testing.T) {
	var programs []struct{ size, align, lanes uint64 }
	for seed := range uint64(exprtest.Layouts) {
		p := exprtest.Random(seed).Program
		programs = append(programs, struct{ size, align, lanes uint64 }{uint64(p.Size), uint64(p.Align), uint64(p.Compile(generator).Lanes)})
	}
	rapid.Check(t, func(t *rapid.T) {
		p, n := rapid.SampledFrom(programs).Draw(t, "program"), rapid.Uint64Range(1, 100).Draw(t, "count")
		skew := rapid.Uint64Range(0, 16)
		dst := driver.Addr(4096 + p.align*skew.Draw(t, "dst"))
		src := dst + driver.Addr(65536+p.align*skew.Draw(t, "src"))
		var a foldArgs
		a.setDefined(p.size, p.lanes, []driver.Addr{dst}, []driver.Addr{src}, n)
		if a.packets*p.lanes+a.loose != n || a.head > a.loose {
			t.Fatalf("%+v does not cover the elements", a)
		}
		if a.packets > 0 && ((uint64(dst)+a.head*p.size)|(uint64(src)+a.head*p.size)|p.lanes*p.size)%16 != 0 {
			t.Fatalf("%+v has packets that are not aligned", a)
		}
		if (dst|src)%16 == 0 && p.lanes > 0 && a.packets != n/p.lanes {
			t.Fatalf("%+v leaves aligned elements loose", a)
		}
	})
}
