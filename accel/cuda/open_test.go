package cuda

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/reduce"
)

// With a driver or without, there is no such device.
func TestBadIndex(t *testing.T) {
	for _, index := range []int{-1, 1 << 20} {
		if d, err := Open(index); d != nil || !errors.Is(err, accel.ErrNoDevice) {
			t.Errorf("device %d: %v, %v, want ErrNoDevice", index, d, err)
		}
	}
}

// The driver reads CUDA_VISIBLE_DEVICES once, so this test needs a process of its own.
func TestNoVisibleGPU(t *testing.T) {
	if visible, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); !set || visible != "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "CUDA_VISIBLE_DEVICES=")
		if out, err := child.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	if n, err := Count(); n != 0 || !errors.Is(err, accel.ErrNoDevice) {
		t.Errorf("Count: %d, %v, want ErrNoDevice", n, err)
	}
	if _, err := Open(0); !errors.Is(err, accel.ErrNoDevice) || !strings.HasPrefix(err.Error(), "cuda: ") {
		t.Errorf("Open: %v, want ErrNoDevice from cuda", err)
	}
	x := []int32{1, 2}
	if err := accel.Reduce(reduce.Sum, accel.Host(x), accel.Host(x), accel.Host(x)); err != nil || x[1] != 4 {
		t.Errorf("a sum on the host afterwards: %v, %v", x, err)
	}
}

// The driver is told to ignore machine code, and not to compile PTX either. That is how a GPU
// that the images have no code for looks to a driver that is too old for their PTX.
func TestKernelsThatCannotBeLoadedAreExplained(t *testing.T) {
	if os.Getenv("CUDA_FORCE_PTX_JIT") != "1" || os.Getenv("CUDA_DISABLE_PTX_JIT") != "1" {
		needGPU(t)
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "CUDA_FORCE_PTX_JIT=1", "CUDA_DISABLE_PTX_JIT=1", "CUDA_CACHE_DISABLE=1")
		if out, err := child.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return
	}
	for range 2 { // a refusal leaves nothing behind that a second try would find
		d, err := Open(0)
		if d != nil || !errors.Is(err, accel.ErrNoDevice) || !strings.Contains(err.Error(), "with its PTX compiler enabled") {
			t.Fatalf("Open gives %v, %v, want ErrNoDevice that says what the driver lacks", d, err)
		}
	}
}

func TestOpeningsShareOneDevice(t *testing.T) {
	needGPU(t)
	r := fixture{tb: t}
	first, err := Open(0)
	r.must(err)
	second, err := Open(0)
	r.must(err)
	if first != second || first.String() != "cuda:0" {
		t.Errorf("opened %v at %p, then %v at %p", first, first, second, second)
	}
	x, err := accel.Alloc[int32](first, 1000)
	r.must(err)
	r.must(first.Close())

	r.must(accel.Fill(x, 7))
	r.must(accel.Reduce(reduce.Prod, x, x, x))
	got := make([]int32, x.Len())
	r.must(accel.Copy(accel.Host(got), x))
	if got[0] != 49 || got[len(got)-1] != 49 {
		t.Errorf("after one Close of two, 7*7 runs from %d to %d", got[0], got[len(got)-1])
	}
	r.must(second.Close())
	if _, err := accel.Alloc[int32](second, 1); !errors.Is(err, accel.ErrClosed) {
		t.Errorf("after the last Close: %v, want ErrClosed", err)
	}
}
