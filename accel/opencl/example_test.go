package opencl_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/accel/opencl"
	"github.com/gompirun/gompi/reduce"
)

func ExampleOpen() {
	d, err := opencl.Open(0)
	if errors.Is(err, accel.ErrNoDevice) {
		d, err = emu.Open(0) // the results are the same on every device
	}
	if err != nil {
		log.Fatal(err)
	}
	x, err := accel.Alloc[float32](d, 3)
	if err != nil {
		log.Fatal(err)
	}
	values := []float32{1, 2, 3}
	err = errors.Join(accel.Copy(x, accel.Host(values)), accel.Reduce(reduce.Sum, x, x, x), accel.Copy(accel.Host(values), x), d.Close())
	fmt.Println(values, err)
	// Output: [2 4 6] <nil>
}

// The output depends on the machine.
func ExampleCount() {
	n, err := opencl.Count()
	if err != nil {
		fmt.Println("the work stays on the host:", err)
	}
	for index := range n {
		d, err := opencl.Open(index)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(d, d.Info().Name)
		if err := d.Close(); err != nil {
			log.Fatal(err)
		}
	}
}
