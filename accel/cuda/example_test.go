package cuda_test

import (
	"errors"
	"fmt"
	"log"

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
