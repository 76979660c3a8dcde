package emu_test

import (
	"fmt"
	"log"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
)

func ExampleOpen() {
	gpu, err := emu.Open(0)
	if err != nil {
		log.Fatal(err)
	}
	defer gpu.Close()

	x, err := accel.Alloc[float32](gpu, 1000)
	fmt.Println(gpu, x.Kind(), x.Len(), err)
	// Output: emu:0 device 1000 <nil>
}

func ExampleCount() {
	fmt.Println(emu.Count())
	// Output: 4 <nil>
}
