package cuda

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unique"
	"unsafe"

	"github.com/gompirun/gompi/accel/cuda/internal/ptx"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
)

var generator = ptx.Generator{Threads: blockThreads, MaxOperands: maxOperands, Args: ptx.Layout{
	Size: unsafe.Sizeof(foldArgs{}),
	Head: unsafe.Offsetof(foldArgs{}.head), Packets: unsafe.Offsetof(foldArgs{}.packets), Loose: unsafe.Offsetof(foldArgs{}.loose),
	Sources: unsafe.Offsetof(foldArgs{}.sources), Destinations: unsafe.Offsetof(foldArgs{}.destinations),
	Src: unsafe.Offsetof(foldArgs{}.src), Dst: unsafe.Offsetof(foldArgs{}.dst),
}}

// compiled is a defined operator that is loaded on one device.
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
	return cc.compile(c, p)
}

// compile compiles and loads p, unless that has been done. The caller holds mu.
func (cc *compiler) compile(c *call, p *ir.Program) *compiled {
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
			c.cleanup(cuModuleUnload, k.module)
		}
		c.err = fmt.Errorf("cuda: compiling a defined operator: %w", c.err)
		return nil
	}
	cc.programs.Store(p.Key, k)
	return k
}

// loadUsed loads every operator that the process has passed to any call so far, unless a stream
// is blocked. It runs before each Await, because a program that always has a blocked stream would
// have no other chance to load them.
func (cc *compiler) loadUsed(c *call, pending *awaits) {
	programs, mark := fold.ProgramsSince(cc.mark.Load())
	if mark == cc.mark.Load() || c.err != nil {
		return
	}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	pending.ifNoneBlocked(c, func() {
		for _, p := range programs {
			cc.compile(c, p)
			c.err = nil // a fold that needs it tries again, and reports the failure
		}
		cc.mark.Store(mark)
	})
}

func (d *device) Load(k *fold.Kernel) (bool, error) {
	if k.Program == nil {
		err := d.kernels.load(d.context, k)
		return err == nil, err
	}
	cc := &d.defined
	if cc.find(k.Program.Key) != nil {
		return true, nil
	}
	cc.mu.Lock()
	defer cc.mu.Unlock()
	c := begin(d.context)
	d.awaits.ifNoneBlocked(c, func() { cc.compile(c, k.Program) })
	return cc.find(k.Program.Key) != nil, c.end()
}

func (cc *compiler) unload(c *call) {
	for _, k := range cc.programs.Range {
		c.cleanup(cuModuleUnload, k.(*compiled).module)
	}
	cc.programs.Clear()
}
