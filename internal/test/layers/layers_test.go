package layers

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/test/source"
)

// importRules says which of the module's packages may import which, from the bottom up. The
// syntax is that of Go's own go/build/deps_test.go:
//
//	a, b < c, d < e;
//
// lets c and d import a, b and all that those may import, and lets e import all four. It
// does not let c import d. Names in capitals are not packages, but stand for all that is
// below them. Every package is on the right of a < exactly once, before it is used on the
// left of one. Test files may import anything.
const importRules = `
	# Small packages that know nothing of ranks or collectives.
	NONE
	< internal/sys/limits
	< internal/sys/backoff, internal/sys/cpuinfo, internal/sys/fifo, internal/sys/list, internal/sys/numa, internal/sys/opaque,
	internal/sys/race, internal/sys/callers, internal/sys/usercache
	< internal/sys/guard
	< SYS;

	NONE < internal/fault/ranklist < internal/fault;
	NONE < internal/settings, internal/offload/strided, internal/wire;

	SYS, internal/fault, internal/settings, internal/offload/strided, internal/wire < BASE;

	# Operators.
	BASE
	< internal/fold/ir, internal/fold/minifloat, internal/fold/simd
	< internal/fold/exact
	< internal/fold
	< internal/communicator/govalue, reduce;

	# Devices: the contract, the engine, the public API, and the back ends.
	internal/fold < internal/offload/driver, internal/offload/costmodel < internal/offload;
	internal/offload/driver < internal/offload/kernelplan < accel/cuda/internal/ptx, accel/opencl/internal/clc;
	internal/fold < kernels, kernels/internal/sim, internal/fold/column;
	NONE < internal/sys/dl;
	internal/offload, reduce < accel < accel/emu, accel/memspace;
	accel, kernels, accel/cuda/internal/ptx, internal/sys/dl < accel/cuda;
	accel, accel/opencl/internal/clc, internal/sys/dl < accel/opencl;
	reduce, kernels/internal/sim, internal/fold/column < kernels/expr;

	# Bytes between ranks. Nothing here knows of types, operators or devices, and matching
	# knows no transport.
	BASE < internal/netauth < internal/shmem;
	BASE < internal/p2p/link < transport;
	internal/sys/list < internal/p2p/match;
	transport, internal/shmem < transport/shm;
	transport, internal/netauth < transport/tcp;

	# Messages between any kinds of memory.
	internal/p2p/link, internal/p2p/match, internal/shmem, internal/offload < internal/p2p;

	# The table of collectives, and their algorithms as data.
	BASE < internal/coll < internal/coll/schedule < internal/coll/algorithm;
	internal/coll, internal/offload < internal/coll/call;
	internal/coll < internal/meter < internal/meter/prom;
	BASE < internal/meter/tracing < internal/meter/tracing/collector;

	# How ranks find each other.
	internal/netauth
	< internal/bootstrap, internal/bootstrap/launcher/pmi
	< internal/bootstrap/launcher;

	# The two ways to run a collective. Neither knows the job or the communicator.
	NONE < internal/communicator/group;
	internal/coll/call, internal/communicator/group, internal/shmem < internal/coll/intranode;
	internal/coll/intranode, internal/coll/schedule, internal/p2p < internal/coll/executor;

	# The control plane, wire-up, and the communicator. Only wire-up names the transports.
	internal/shmem, internal/p2p/link < internal/job/topology < internal/job/netcost;
	NONE < internal/job/control/overlay < internal/job/control/agreement;
	internal/coll/call, internal/communicator/group, internal/p2p/match < internal/meter/history;
	internal/job/control/agreement, internal/job/topology, internal/p2p, internal/meter/history, internal/meter/tracing
	< internal/job/control;
	NONE < internal;
	internal, internal/bootstrap/launcher, internal/job/control, internal/job/netcost, internal/p2p, internal/meter,
	internal/meter/tracing/collector, transport/shm, transport/tcp
	< internal/job;
	internal/job, internal/coll/intranode, internal/coll/executor, internal/coll/algorithm, internal/communicator/govalue
	< internal/communicator;

	# The public API of communicators and collectives.
	internal/communicator < internal/inprocess;
	internal/inprocess, accel < comm < collective, comm/commtest;
	collective < comm/grid;
	comm, internal/meter/prom < metrics;

	comm/grid, comm/commtest, metrics, accel/cuda, accel/opencl, accel/emu, accel/memspace, kernels/expr < LIBRARY;

	# gompirun.
	BASE < internal/launch/mux, cmd/gompirun/internal/hostfile;
	internal/launch/mux, internal/bootstrap, internal/meter, internal/meter/history, internal/meter/tracing/collector, internal/shmem
	< internal/launch;
	internal/bootstrap/launcher, cmd/gompirun/internal/hostfile < cmd/gompirun/internal/allocation;
	accel/cuda, accel/opencl, accel/emu, internal/shmem < cmd/gompirun/internal/info;
	internal/launch, internal/meter/prom, cmd/gompirun/internal/allocation, cmd/gompirun/internal/info < cmd/gompirun;

	# Support for tests.
	NONE < internal/test/seed, internal/test/source, internal/job/control/controltest, internal/meter/tracing/tracetest;
	internal/p2p/link, internal/shmem < internal/p2p/link/linktest;
	internal/p2p/link/linktest, internal/p2p, internal/job/topology < internal/p2p/p2ptest;
	internal/coll/call, internal/shmem, accel/emu < internal/coll/colltest;
	internal/sys/numa < internal/sys/numa/numatest;
	NONE < internal/sys/limits/limitstest;
	internal/fold < internal/fold/exact/exacttest < internal/fold/foldtest;
	kernels/expr < internal/test/exprtest;
	internal/offload/driver, internal/fold/foldtest, internal/test/exprtest, internal/test/seed < internal/offload/driver/drivertest;
	LIBRARY, internal/fold/foldtest, internal/test/exprtest, internal/test/seed < internal/test/acceltest, internal/test/ranktest;
	internal/test/source < internal/test/layers, examples/internal/programtest;
	NONE < internal/test/cluster, internal/test/e2e, internal/test/release;

	# Benchmarks, examples and generators.
	NONE < bench/internal/figures, bench/peers/keepsm90, kernels/internal/generate;
	bench/internal/figures < bench/internal/chart, bench/internal/compare;
	BASE, bench/internal/figures < bench/hosts/compare, bench/hosts/delay;
	LIBRARY, internal/launch, internal/fold/foldtest, bench/internal/chart, bench/internal/compare < bench < cmd/gompibench;

	LIBRARY
	< examples/internal/program
	< examples/cg, examples/farm, examples/heat, examples/hello, examples/kmeans, examples/survive, examples/train, examples/welford;
`

// parseRules returns, for each name in importRules, the set of names that are below it.
func parseRules(t *testing.T) map[string]map[string]bool {
	below := map[string]map[string]bool{"NONE": {}}
	for rule := range strings.SplitSeq(regexp.MustCompile(`#.*`).ReplaceAllString(importRules, ""), ";") {
		allowed := map[string]bool{}
		for i, list := range strings.Split(rule, "<") {
			names := strings.Fields(strings.ReplaceAll(list, ",", " "))
			for _, name := range names {
				switch {
				case i == 0 && below[name] == nil:
					t.Fatalf("importRules uses %s before a rule has placed it", name)
				case i > 0 && below[name] != nil:
					t.Fatalf("importRules places %s twice", name)
				case i > 0:
					below[name] = maps.Clone(allowed)
				}
			}
			for _, name := range names {
				allowed[name] = true
				maps.Copy(allowed, below[name])
			}
		}
	}
	return below
}

// list returns one of go list's lists of import paths for each package of the module. The
// paths of the module's own packages are relative to its root.
func list(t *testing.T, field string) map[string][]string {
	out := source.Go(t, "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...")
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(out, module, "./")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	return packages
}

func TestImportsPointDown(t *testing.T) {
	below, packages := parseRules(t), list(t, "Imports")
	for name := range below {
		if _, exists := packages["./"+name]; !exists && name != strings.ToUpper(name) {
			t.Errorf("importRules has %s, which is not a package", name)
		}
	}
	for path, imports := range packages {
		name := strings.TrimPrefix(path, "./")
		if below[name] == nil {
			t.Errorf("%s is missing from importRules", name)
			continue
		}
		for _, path := range imports {
			if imported, ours := strings.CutPrefix(path, "./"); ours && !below[name][imported] {
				t.Errorf("%s imports %s, which importRules does not allow", name, imported)
			}
		}
	}
}

// What a program links includes packages from outside the module, which importRules leaves out.
func TestPackagesLinkOnlyWhatTheyNeed(t *testing.T) {
	deps := list(t, "Deps")
	for name, unwanted := range map[string][]string{
		"./collective":              {"github.com/ebitengine/purego", "./kernels", "testing", "github.com/prometheus/client_golang/prometheus", "gonum.org/v1/plot"},
		"./accel/emu":               {"github.com/ebitengine/purego", "./kernels"},
		"./internal/shmem":          {"./internal/fold"},
		"./transport/shm":           {"./internal/fold"},
		"./transport/tcp":           {"./internal/fold"},
		"./internal/p2p/match":      {"./internal/fold", "./internal/shmem", "./transport"},
		"./internal/coll/algorithm": {"./internal/fold", "net"},
	} {
		if len(deps[name]) == 0 {
			t.Errorf("%s is not a package", name)
		}
		for _, u := range unwanted {
			if slices.Contains(deps[name], u) {
				t.Errorf("%s links %s", name, u)
			}
		}
	}
}

func TestInternalHasFewEntries(t *testing.T) {
	const limit = 18
	entries, err := os.ReadDir(filepath.Join(source.Root(t), "internal"))
	if err != nil {
		t.Fatal(err)
	}
	if len(entries) > limit {
		t.Errorf("internal has %d entries, and may have %d: put a new package below the layer that it belongs to", len(entries), limit)
	}
}
