package cuda

import (
	"fmt"
	"sync"
	"unique"
	"unsafe"

	"github.com/gompirun/gompi/accel/cuda/internal/ptx"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
)

var generator = ptx.Generator{Threads: blockThreads, MaxOperands: maxOperands, Args: ptx.Layout{
	Size:    unsafe.Sizeof(foldArgs{}),
	Verdict: unsafe.Offsetof(foldArgs{}.verdict),
	Head:    unsafe.Offsetof(foldArgs{}.Head), Packets: unsafe.Offsetof(foldArgs{}.Packets), Loose: unsafe.Offsetof(foldArgs{}.Loose),
	Sources: unsafe.Offsetof(foldArgs{}.sources), Destinations: unsafe.Offsetof(foldArgs{}.destinations),
	Src: unsafe.Offsetof(foldArgs{}.src), Dst: unsafe.Offsetof(foldArgs{}.dst),
}}

// compiled is a defined operator that is loaded on one device.
type compiled struct {
	module    uintptr
	few, many uintptr // CUfunctions
}

func (k *compiled) function(sources int) uintptr {
	if sources > 2 {
		return k.many
	}
	return k.few
}

// A compiler has the driver compile defined operators for one device, when first used.
type compiler struct {
	mu       sync.Mutex // serialises compiling
	programs sync.Map   // ir.Program.Key to *compiled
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
	k := &compiled{module: c.create(cuModuleLoadData, text(p.Compile(generator)))}
	k.few = c.create(cuModuleGetFunction, k.module, text(ptx.FewSources))
	k.many = c.create(cuModuleGetFunction, k.module, text(ptx.ManySources))
	if c.err != nil {
		if k.module != 0 {
			c.cleanup(cuModuleUnload, k.module)
		}
		c.err = fmt.Errorf("cuda: compiling a defined operator: %w", c.err)
		return nil
	}
	cc.programs.Store(p.Key, k)
	return k
}

func (d *device) Load(k *fold.Kernel) error {
	if k.Program == nil {
		return d.kernels.load(d.context, k)
	}
	c := begin(d.context)
	d.defined.load(c, k.Program)
	return c.end()
}

func (cc *compiler) unload(c *call) {
	for _, k := range cc.programs.Range {
		c.cleanup(cuModuleUnload, k.(*compiled).module)
	}
	cc.programs.Clear()
}
