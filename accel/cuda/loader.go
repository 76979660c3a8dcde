package cuda

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
	"github.com/gompirun/gompi/kernels"
)

// A loader brings kernels onto one device when they are first used.
type loader struct {
	functions    [entries]atomic.Uintptr     // 0 until loaded; read without the lock
	accumulators [exact.Kinds]atomic.Uintptr // likewise

	mu      sync.Mutex
	modules map[string]uintptr // by family
}

// function returns the CUfunction of an entry, or fails the call.
func (l *loader) function(c *call, e entry) uintptr {
	slot := &l.functions[e.index()]
	if f := slot.Load(); f != 0 || c.err != nil {
		return f
	}
	return l.loadInto(c, slot, e.family(), e.name())
}

// loadInto is function for a kernel that has not been loaded.
func (l *loader) loadInto(c *call, slot *atomic.Uintptr, family, name string) uintptr {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The driver loads lazily too, and asking for a function by name is what makes it load.
	text := append([]byte(name), 0)
	f := c.create(cuModuleGetFunction, l.module(c, family), pin(c, &text[0]))
	if c.err != nil {
		c.err = fmt.Errorf("cuda: loading kernel %s: %w", name, c.err)
		return 0
	}
	slot.Store(f)
	return f
}

// load loads the entries that fold a built-in operator's elements to results.
func (l *loader) load(context uintptr, k *fold.Kernel) error {
	v, all := kernelplan.VariantOf(k, fold.Pass{}), []form{twoSources, manySources, scan}
	if v.Stage != kernelplan.Whole {
		all = all[:2]
	}
	if !slices.ContainsFunc(all, func(f form) bool { return l.functions[entry{v.Operator, f}.index()].Load() == 0 }) {
		return nil
	}
	c := begin(context)
	for _, f := range all {
		l.function(c, entry{v.Operator, f})
	}
	return c.end()
}

func (l *loader) module(c *call, family string) uintptr {
	if m, ok := l.modules[family]; ok {
		return m
	}
	image, err := kernels.Image(family)
	if err != nil {
		c.fail(err)
		return 0
	}
	m := c.create(cuModuleLoadData, pin(c, &image[0]))
	if c.err != nil {
		return 0
	}
	if l.modules == nil {
		l.modules = make(map[string]uintptr)
	}
	l.modules[family] = m
	return m
}

func (d *device) LoadBuiltIn() error {
	c := begin(d.context)
	for e := range allEntries {
		d.kernels.function(c, e)
	}
	for terms := range exact.Kinds {
		d.kernels.accumulator(c, terms)
	}
	return c.end()
}

func (l *loader) unload(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, m := range l.modules {
		c.cleanup(cuModuleUnload, m)
	}
	l.modules = nil
}
