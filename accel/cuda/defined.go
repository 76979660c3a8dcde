package cuda

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unique"
	"unsafe"

	"github.com/gompirun/gompi/accel/cuda/internal/ptx"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/ir"
)

var generator = ptx.Generator{Threads: blockThreads, MaxOperands: maxOperands, Args: ptx.Layout{
	Size: unsafe.Sizeof(foldArgs{}),
	Head: unsafe.Offsetof(foldArgs{}.head), Packets: unsafe.Offsetof(foldArgs{}.packets), Loose: unsafe.Offsetof(foldArgs{}.loose),
	Sources: unsafe.Offsetof(foldArgs{}.sources), Destinations: unsafe.Offsetof(foldArgs{}.destinations),
	Src: unsafe.Offsetof(foldArgs{}.src), Dst: unsafe.Offsetof(foldArgs{}.dst),
}}

// A compiled is a defined operator on one device.
type compiled struct {
	module    uintptr
	few, many uintptr // CUfunctions
	lanes     int
}

func (k *compiled) function(sources int) uintptr {
	if sources > 2 {
		return k.many
	}
	return k.few
}

// A compiler has the driver compile defined operators for one device, when first used.
type compiler struct {
	mu       sync.Mutex   // serialises compiling
	programs sync.Map     // ir.Program.Key to *compiled
	mark     atomic.Int64 // for fold.ProgramsSince
}

func (cc *compiler) find(key unique.Handle[string]) *compiled {
	k, _ := cc.programs.Load(key)
	found, _ := k.(*compiled)
	return found
}

// load returns p on the device, or nil if the call has failed.
func (cc *compiler) load(c *call, p *ir.Program) *compiled {
	if k := cc.find(p.Key); k != nil || c.err != nil {
		return k
	}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	if k := cc.find(p.Key); k != nil {
		return k
	}
	text := func(s string) uintptr { return pin(c, &append([]byte(s), 0)[0]) }
	code := p.Compile(generator)
	k := &compiled{module: c.create(cuModuleLoadData, text(code.Text)), lanes: code.Lanes}
	k.few = c.create(cuModuleGetFunction, k.module, text(ptx.FewSources))
	k.many = c.create(cuModuleGetFunction, k.module, text(ptx.ManySources))
	if c.err != nil {
		if k.module != 0 {
			c.undo(cuModuleUnload, k.module)
		}
		c.err = fmt.Errorf("cuda: compiling a defined operator: %w", c.err)
		return nil
	}
	cc.programs.Store(p.Key, k)
	return k
}

// loadUsed loads every operator that the process has passed to any call so far.
func (cc *compiler) loadUsed(c *call) {
	if c.err != nil {
		return
	}
	programs, mark := fold.ProgramsSince(cc.mark.Load())
	for _, p := range programs {
		cc.load(c, p)
		c.err = nil // a fold that needs it tries again, and reports the failure
	}
	cc.mark.Store(mark)
}

func (cc *compiler) unload(c *call) {
	for _, k := range cc.programs.Range {
		c.undo(cuModuleUnload, k.(*compiled).module)
	}
	cc.programs.Clear()
}
