//go:build amd64 || arm64

package opencl

import (
	"os/signal"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/sys/dl"
)

// An action is the kernel's struct sigaction.
type action struct{ handler, flags, restorer, mask uintptr }

const (
	lastSignal = 64
	onStack    = 0x08000000 // SA_ONSTACK
	// intelGPUDriver is in the name of the library whose handler of SIGSEGV migrates managed memory.
	intelGPUDriver = "libigdrcl"
)

// sigaction sets an action unless that is nil, and returns the one before it. It fails only for signals that have none.
func sigaction(sig syscall.Signal, to *action) (was action) {
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(to)), uintptr(unsafe.Pointer(&was)), unsafe.Sizeof(was.mask), 0, 0)
	return was
}

// handlers holds the actions that the program wants, while any call of keepingSignalHandlers is under way.
var handlers struct {
	mu     sync.Mutex
	calls  int
	wanted [lastSignal + 1]action
}

// keepingSignalHandlers calls f, and undoes what that does to the process's signal handlers: every millisecond, and when it has returned.
// The compilers in OpenCL runtimes install their own, which end the process at a fault that Go would have recovered from, or at a
// signal that the program had asked for.
func keepingSignalHandlers(f func()) {
	handlers.mu.Lock()
	if handlers.calls == 0 {
		for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
			handlers.wanted[sig] = sigaction(sig, nil)
		}
	}
	handlers.calls++
	handlers.mu.Unlock()

	returned := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-returned:
				return
			case <-time.After(time.Millisecond):
				restoreHandlers()
			}
		}
	})
	f()
	close(returned)
	restoreHandlers()
	watcher.Wait()

	handlers.mu.Lock()
	defer handlers.mu.Unlock()
	handlers.calls--
}

// restoreHandlers leaves Intel's GPU driver its handler of SIGSEGV, which passes other faults on to the one before it. That only has
// to run on the stack that Go has for signals.
func restoreHandlers() {
	handlers.mu.Lock()
	defer handlers.mu.Unlock()
	for sig := syscall.Signal(1); sig <= lastSignal; sig++ {
		switch now, wanted := sigaction(sig, nil), &handlers.wanted[sig]; {
		case now == *wanted || isProgramsOwn(sig, *wanted, now):
			*wanted = now
		case sig == syscall.SIGSEGV && isIntels(now):
			now.flags |= onStack
			*wanted = now
			sigaction(sig, wanted)
		default:
			sigaction(sig, wanted)
		}
	}
}

// isProgramsOwn reports whether a change is not a runtime's: it is one of package signal, or one that the C library makes for itself.
func isProgramsOwn(sig syscall.Signal, before, now action) bool {
	const firstOfLibc, lastOfLibc = 32, 34
	isGos := runtime.FuncForPC(now.handler) != nil
	return isGos && now.handler != before.handler || signal.Ignored(sig) && now.handler == ignore || sig >= firstOfLibc && sig < lastOfLibc
}

// ignore is SIG_IGN.
const ignore = 1

// migratesOnFaults reports whether Intel's GPU driver gets the faults on its managed memory.
func migratesOnFaults() bool { return isIntels(sigaction(syscall.SIGSEGV, nil)) }

func isIntels(a action) bool {
	lookup, err := dl.Open("libdl.so.2")
	if err != nil {
		return false
	}
	dladdr := function{name: "dladdr"}
	if dladdr.addr, err = lookup(dladdr.name); err != nil {
		return false
	}
	c := begin() // its input has the size of a Dl_info, which starts with the library's path
	found := int32(c.invoke(&dladdr, a.handler, ref(&c.in))) != 0
	isDriver := found && strings.Contains(unix.BytePtrToString((*byte)(dl.Pointer(c.in[0]))), intelGPUDriver)
	return c.end() == nil && isDriver
}
