// Package layers holds the import graph to what docs/architecture.md says, and the public
// API to api.txt.
package layers

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/gompirun/gompi/"

// layers lists every package, from the top. A package imports only those of later lines.
const layers = `
	cmd/gompirun cmd/gompibench examples/hello examples/kmeans examples/welford
	examples/cg examples/survive examples/train
	examples/internal/program examples/internal/programtest
	internal/test/layers internal/test/cluster internal/test/e2e kernels/internal/generate
	bench internal/test/ranktest internal/test/acceltest internal/offload/driver/drivertest
	internal/launch cmd/gompirun/internal/info internal/test/exprtest
	collective metrics
	comm
	internal/communicator
	internal/coll/intranode internal/coll/executor internal/coll/algorithm
	internal/job internal/coll/schedule
	internal/p2p internal/bootstrap/launcher internal/meter/prom
	internal/meter
	internal/p2p/match internal/coll/call internal/bootstrap internal/bootstrap/launcher/pmi
	internal/shmem internal/transport/tcp internal/fault internal/coll
	internal/netauth
	accel/cuda accel/emu accel/memspace kernels/expr
	accel kernels accel/cuda/internal/ptx kernels/internal/sim
	internal/offload
	internal/offload/costmodel internal/offload/driver reduce internal/fold/foldtest
	internal/fold
	internal/fold/ir internal/sys/numa/numatest
	internal/fold/simd internal/fold/minifloat internal/sys/backoff internal/settings internal/sys/cpuinfo cmd/gompirun/internal/hostfile internal/launch/mux
	internal/sys/numa internal/fault/ranklist bench/internal/chart
`

// list returns what go list says of each package, as words.
func list(t *testing.T, field string) map[string][]string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "./")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	return packages
}

func TestImportsPointDown(t *testing.T) {
	depth := map[string]int{}
	for i, line := range strings.Split(layers, "\n") {
		for name := range strings.FieldsSeq(line) {
			depth["./"+name] = i
		}
	}
	packages := list(t, "Imports")
	if len(packages) != len(depth) {
		t.Errorf("there are %d packages, and the layers have %d", len(packages), len(depth))
	}
	for name, imports := range packages {
		if depth[name] == 0 {
			t.Errorf("%s is in no layer", name)
		}
		for _, imported := range imports {
			if strings.HasPrefix(imported, "./") && depth[imported] <= depth[name] {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}
}

func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	deps := list(t, "Deps")
	for name, unwanted := range map[string][]string{
		"./collective":              {"github.com/ebitengine/purego", "./kernels", "testing", "github.com/prometheus/client_golang/prometheus", "gonum.org/v1/plot"},
		"./accel/emu":               {"github.com/ebitengine/purego", "./kernels"},
		"./internal/shmem":          {"./internal/fold"},
		"./internal/transport/tcp":  {"./internal/fold"},
		"./internal/p2p/match":      {"./internal/fold"},
		"./internal/coll/algorithm": {"./internal/fold", "net"},
	} {
		for _, u := range unwanted {
			if len(deps[name]) == 0 || slices.Contains(deps[name], u) {
				t.Errorf("%s is missing, or links %s", name, u)
			}
		}
	}
}
