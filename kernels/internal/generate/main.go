// Generate compiles src/*.cu to images/*.fatbin, in the directory of package kernels.
// It leaves current images alone, and needs no compiler when all are current.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// flags are part of what an image is made from. The arithmetic ones make the device
// round as Go does. Drivers before 12.4 read no compression mode but the default.
var flags = []string{
	"--fatbin", "--std=c++17", "--Werror=all-warnings",
	"--fmad=false", "--ftz=false", "--prec-div=true",
	"-Xptxas=--warn-on-local-memory-usage,--warn-on-spills",
	"-Xfatbin=-compress-all",
	"-gencode=arch=compute_75,code=sm_75",
	"-gencode=arch=compute_80,code=sm_80",
	"-gencode=arch=compute_90,code=sm_90",
	"-gencode=arch=compute_100,code=sm_100",
	"-gencode=arch=compute_120,code=sm_120",
	"-gencode=arch=compute_75,code=compute_75",
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("kernels: ")
	if err := generate(tree{dir: ".", flags: flags}); err != nil {
		log.Fatal(err)
	}
}

func generate(t tree) error {
	stale, orphans, err := t.scan()
	if err != nil {
		return err
	}
	for _, path := range orphans {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	compiler := sync.OnceValues(findCompiler)
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for _, family := range stale {
		g.Go(func() error {
			nvcc, err := compiler()
			if err != nil {
				return err
			}
			return compile(nvcc, t, family)
		})
	}
	return g.Wait()
}

func compile(nvcc string, t tree, family string) error {
	log.Printf("compiling %s", t.source(family))
	// Hashed first, so that an edit during the compilation leaves the image stale.
	inputs, err := t.hashInputs(family)
	if err != nil {
		return err
	}
	cmd := exec.Command(nvcc, slices.Concat(t.flags, []string{"-o", t.image(family), t.source(family)})...)
	// conda-forge keeps nvcc's host compiler beside it. nvcc takes further flags from
	// the environment, which the hash would not cover.
	cmd.Env = append(os.Environ(), "NVCC_PREPEND_FLAGS=", "NVCC_APPEND_FLAGS=",
		"PATH="+filepath.Dir(nvcc)+string(os.PathListSeparator)+os.Getenv("PATH"))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling %s: %w\n%s", t.source(family), err, out)
	}
	return t.record(family, inputs)
}
