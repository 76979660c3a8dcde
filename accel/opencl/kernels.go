package opencl

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// A form is one of the programs that package clc generates.
type form uint8

const (
	foldForm form = iota
	pairForm      // a fold of up to two sources
	scanForm
	fillForm
	moveForm
	boxForm
	accumulateForm
	limbsForm
)

// A kernelKey names a kernel. The fields that its form does not depend on are zero.
type kernelKey struct {
	form     form
	operator kernelplan.Operator
	defined  unique.Handle[string] // the key of an ir.Program, in place of operator
	terms    exact.Terms
}

// A kernel is a cl_kernel. Its arguments are part of its state, so one launch at a time may use it.
type kernel struct {
	mu     sync.Mutex // also held while it is built
	handle atomic.Uintptr
}

// kernels holds a device's kernels, each of which is built when it is first used.
type kernels struct {
	mu       sync.Mutex
	all      map[kernelKey]*kernel
	compiled atomic.Int64 // programs that were not in the cache
	launched atomic.Int64
}

func (all *kernels) slot(key kernelKey) *kernel {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.all[key] == nil {
		if all.all == nil {
			all.all = map[kernelKey]*kernel{}
		}
		all.all[key] = new(kernel)
	}
	return all.all[key]
}

// kernel returns a kernel that has been built, unless the call fails.
func (d *device) kernel(c *call, key kernelKey, source func() string) *kernel {
	k := d.kernels.slot(key)
	if k.handle.Load() != 0 || c.err != nil {
		return k
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.handle.Load() == 0 {
		k.handle.Store(d.buildKernel(c, source()))
	}
	if c.err != nil {
		c.err = fmt.Errorf("opencl: building a kernel: %w", c.err)
	}
	return k
}

// foldKernel is kernel for a variant, and one of the forms that have an operator.
func (d *device) foldKernel(c *call, v kernelplan.Variant, f form) *kernel {
	g, key := d.generator, kernelKey{form: f, operator: v.Operator}
	g.TwoSources = f == pairForm
	switch {
	case v.Program != nil:
		return d.kernel(c, kernelKey{form: f, defined: v.Program.Key}, func() string { return v.Program.Compile(g) })
	case f == scanForm:
		return d.kernel(c, key, func() string { return g.Scan(v) })
	}
	return d.kernel(c, key, func() string { return g.Fold(v) })
}

// formFor returns the form that folds so many sources. On a CPU, whose work-groups have one work-item, a second
// program would not repay its compilation.
func (d *device) formFor(sources int) form {
	if sources <= 2 && d.generator.GroupSize > 1 {
		return pairForm
	}
	return foldForm
}

// Load builds the kernel for two sources. Others follow when they are first used.
func (d *device) Load(k *fold.Kernel) error {
	if err := d.info.Computes(k); err != nil {
		return err
	}
	c := begin()
	d.foldKernel(c, kernelplan.VariantOf(k, fold.Pass{}), d.formFor(2))
	return c.end()
}

func (all *kernels) release(c *call) {
	for _, k := range all.all {
		c.release(clReleaseKernel, k.handle.Load())
	}
	all.all = nil
}
