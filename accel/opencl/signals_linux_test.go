//go:build amd64 || arm64

package opencl

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/dl"
)

func allActions() (all [32]action) {
	for sig := range all {
		all[sig] = sigaction(syscall.Signal(sig), nil)
	}
	return all
}

var nowhere *int

// expectGoHandlesSignals would end the process if a runtime's handlers were in place.
func expectGoHandlesSignals(t *testing.T) {
	t.Helper()
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGUSR1} {
		received := make(chan os.Signal, 1)
		signal.Notify(received, sig)
		must(t, syscall.Kill(os.Getpid(), sig))
		<-received
	}
	defer func() {
		if _, recovered := recover().(runtime.Error); !recovered {
			t.Error("a nil dereference has not panicked")
		}
	}()
	t.Log(*nowhere)
}

func TestSignalHandlersSurviveTheRuntime(t *testing.T) {
	if os.Getenv(childVariable) == "" {
		needDevices(t)
	}
	if !inChild(t, "XDG_CACHE_HOME="+t.TempDir()) {
		return
	}
	before := allActions()
	r := newFixture(t, needDevices(t)[0])
	x := []driver.Addr{r.allocWith(driver.DeviceMemory, []byte{3})}
	must(t, r.stream.Fold(byteSum(t), fold.Pass{}, x, append(x, x...), 1))
	if got := r.download(x[0], 1); got[0] != 6 {
		t.Errorf("the sum is %d", got[0])
	}
	for sig, now := range allActions() {
		if now != before[sig] && !isIntels(now) {
			t.Errorf("the action for %v has changed from %x to %x", syscall.Signal(sig), before[sig], now)
		}
	}
	expectGoHandlesSignals(t)
}

func TestOnlyIntelsHandlerOfFaultsIsKept(t *testing.T) {
	const dirVariable = "GOMPI_TEST_OPENCL_LIBRARIES"
	dir := os.Getenv(dirVariable)
	if dir == "" {
		if _, err := exec.LookPath("cc"); err != nil {
			t.Skip(err)
		}
		dir = t.TempDir()
		for _, name := range []string{"libother.so", intelGPUDriver + ".so"} {
			out, err := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-o", filepath.Join(dir, name), "testdata/faults.c").CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, out)
			}
		}
	}
	if !inChild(t, dirVariable+"="+dir) {
		return
	}
	start := func(name string) (page *byte) {
		lookup, err := dl.Open(filepath.Join(dir, name))
		must(t, err)
		f, err := lookup("start")
		must(t, err)
		keepingSignalHandlers(func() { page = (*byte)(dl.Pointer(dl.Call(f, nil))) })
		return page
	}
	discrete := hardware{vendor: intel, hasUSM: true, hasSharedUSM: true}
	before := allActions()
	start("libother.so")
	if allActions() != before || discrete.lacks()[driver.Managed] == "" {
		t.Error("another library's handlers have been kept, or an Intel GPU has managed memory without its own")
	}
	page := start(intelGPUDriver + ".so")
	start("libother.so")
	if *page != 42 || discrete.lacks()[driver.Managed] != "" {
		t.Errorf("after a fault the page holds %d, and managed memory is refused since %q", *page, discrete.lacks()[driver.Managed])
	}
	expectGoHandlesSignals(t)
}

func TestTheProgramsOwnChangesOfSignalsAreKept(t *testing.T) {
	if !inChild(t) {
		return
	}
	signal.Ignore(syscall.SIGHUP)
	received := make(chan os.Signal, 1)
	keepingSignalHandlers(func() {
		signal.Notify(received, syscall.SIGHUP)
		signal.Ignore(syscall.SIGUSR2)
	})
	if sigaction(syscall.SIGUSR2, nil).handler != ignore || sigaction(syscall.SIGHUP, nil).handler == ignore {
		t.Error("a change that package signal has made meanwhile has been undone")
	}
}

func TestHandlersAreRestoredWhileARuntimeStillWorks(t *testing.T) {
	if !inChild(t) {
		return
	}
	before := allActions()
	keepingSignalHandlers(func() {
		sigaction(syscall.SIGTERM, new(action))
		keepingSignalHandlers(func() { sigaction(syscall.SIGINT, new(action)) }) // as another device's would
		sigaction(syscall.SIGUSR1, new(action))
		for allActions() != before {
			runtime.Gosched()
		}
	})
	expectGoHandlesSignals(t)
}
