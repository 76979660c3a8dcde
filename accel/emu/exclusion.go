package emu

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/fold"
)

// exclusion is the trap of NVIDIA's driver: loading a kernel and releasing memory wait for the held streams, and
// meanwhile keep every other call on the device from returning.
type exclusion struct {
	calls sync.RWMutex
	holds atomic.Int64 // the queued waits for words

	builtInLoaded atomic.Bool
	loaded        sync.Map // of kernelKey
}

// kernelKey names a built-in operator, an exact sum, the copy of boxes, a defined operator or a user's function.
type kernelKey struct {
	boxes    bool
	kind     fold.Kind
	code     fold.Code
	exactSum string
	program  string
	function uintptr
}

// enter is how any other call begins.
func (x *exclusion) enter() {
	x.calls.RLock()
	x.calls.RUnlock() //nolint:staticcheck // a barrier: there is nothing to protect
}

// afterHeldStreams calls f once no stream is held, unless isDone reports true first. isDone may be nil.
func (x *exclusion) afterHeldStreams(isDone func() bool, f func()) {
	if isDone != nil && isDone() {
		return
	}
	x.calls.Lock()
	defer x.calls.Unlock()
	if isDone != nil && isDone() {
		return
	}
	for x.holds.Load() > 0 {
		time.Sleep(awaitSleep)
	}
	f()
}

func (x *exclusion) load(key kernelKey) {
	x.afterHeldStreams(func() bool {
		_, loaded := x.loaded.Load(key)
		return loaded || (key.kind != 0 || key.exactSum != "" || key.boxes) && x.builtInLoaded.Load()
	}, func() { x.loaded.Store(key, true) })
}

// Load only has to wait, since a defined operator runs on its own simulator.
func (x *exclusion) Load(k *fold.Kernel) error {
	if k.Program != nil {
		x.load(kernelKey{program: k.Program.Key.Value()})
	} else if !x.builtInLoaded.Load() {
		x.load(kernelKey{kind: k.Type.Kind, code: k.Code})
	}
	return nil
}

func (x *exclusion) LoadBuiltIn() error {
	x.afterHeldStreams(x.builtInLoaded.Load, func() { x.builtInLoaded.Store(true) })
	return nil
}
