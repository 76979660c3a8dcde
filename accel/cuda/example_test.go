package cuda_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/reduce"
)

// This keeps a vector on the GPU if there is one. The result is the same either way.
func ExampleOpen() {
	values := []float32{1, 2, 3}
	x := accel.Host(values)

	gpu, err := cuda.Open(0)
	if err == nil {
		defer gpu.Close() // frees x too
		x, err = accel.Alloc[float32](gpu, len(values))
	}
	if err != nil && !errors.Is(err, accel.ErrNoDevice) {
		log.Print(err)
		return
	}

	err = errors.Join(
		accel.Copy(x, accel.Host(values)),
		accel.Reduce(reduce.Prod, x, x, x),
		accel.Copy(accel.Host(values), x),
	)
	fmt.Println(values, err)
	// Output: [1 4 9] <nil>
}

func ExampleCount() {
	n, err := cuda.Count()
	if err != nil {
		fmt.Println("staying on the host:", err)
		return
	}
	fmt.Println("GPUs:", n)
}

func ExampleLoad() {
	gpu, err := cuda.Open(0)
	if err != nil {
		log.Print(err)
		return
	}
	defer gpu.Close()

	// nvcc --ptx of: extern "C" __global__ void scale(float *x, float by, int n)
	ptx, err := os.ReadFile("scale.ptx")
	if err != nil {
		log.Print(err)
		return
	}
	module, err := cuda.Load(gpu, ptx)
	if err != nil {
		log.Print(err)
		return
	}
	const n = 1000
	scale, kernelErr := module.Kernel("scale")
	s, streamErr := gpu.DefaultStream()
	x, allocErr := accel.Alloc[float32](gpu, n)
	fmt.Println(errors.Join(kernelErr, streamErr, allocErr,
		accel.FillAsync(s, x, 3),
		scale.Launch(s, cuda.Cover(n), cuda.Ptr(x), cuda.Val(float32(0.5)), cuda.Val(int32(n))),
		s.Sync(context.Background()),
	))
}
