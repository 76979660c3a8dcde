package offload

import (
	"fmt"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A driver maps nothing that its own process has exported, and has no need to. So where ranks are goroutines, the
// registration cache holds aliases: allocations that have the address of a neighbour's root. An alias is lent and recalled
// as a mapping is. Like one, it keeps the memory alive if its owner frees that without a recall, as a killed rank does.

// ownExports holds the roots that this process has exported and not released, by their IDs. Its lock also guards the
// fields of an export that concern aliases.
var ownExports struct {
	mu    sync.Mutex
	roots map[uint64]*allocation
}

func addOwnExport(root *allocation) {
	ownExports.mu.Lock()
	defer ownExports.mu.Unlock()
	if ownExports.roots == nil {
		ownExports.roots = map[uint64]*allocation{}
	}
	ownExports.roots[root.export.id] = root
}

// retireExport lets no further alias of a root be made, and reports whether none is left. Otherwise the last one releases
// the root, unless that is another library's.
func (a *allocation) retireExport() (unused bool) {
	ownExports.mu.Lock()
	defer ownExports.mu.Unlock()
	delete(ownExports.roots, a.export.id)
	a.export.releaseOwed = a.export.aliases > 0 && !a.wrapped
	return a.export.aliases == 0
}

// alias is importMemory for what this process has exported.
func (d *Device) alias(ref *Ref) (View, error) {
	if !d.guard.Acquire() {
		return View{}, ErrClosed
	}
	defer d.guard.Release()
	ownExports.mu.Lock()
	root := ownExports.roots[ref.ID]
	if root != nil {
		root.export.aliases++
	}
	ownExports.mu.Unlock()
	if root == nil {
		return View{}, ErrFreed
	}
	if !d.Reaches(root.device) {
		root.dropAlias()
		return View{}, fmt.Errorf("%v has no peer access to %v: %w", d, root.device, driver.ErrUnsupported)
	}
	mem := root.mem
	mem.Origin = driver.Imported
	return d.register(&allocation{mem: mem, aliasOf: root}), nil
}

// dropAlias is called on a root when one of its aliases has been released.
func (a *allocation) dropAlias() {
	ownExports.mu.Lock()
	a.export.aliases--
	releases := a.export.aliases == 0 && a.export.releaseOwed
	ownExports.mu.Unlock()
	if releases {
		a.device.releaseLater(func() { _ = a.releaseToDriver() }) // Free has returned, so there is no caller to report a failure to
	}
}
