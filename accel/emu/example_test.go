package emu_test

import (
	"context"
	"errors"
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

func ExampleLaunch() {
	gpu, err := emu.Open(0)
	if err != nil {
		log.Fatal(err)
	}
	defer gpu.Close()
	s, streamErr := gpu.DefaultStream()
	x, allocErr := accel.Alloc[int](gpu, 4)

	var elems []int
	squares := func() {
		for i := range elems {
			elems[i] = i * i
		}
	}
	result := make([]int, 4)
	err = errors.Join(streamErr, allocErr,
		emu.Launch(s, squares, emu.Slice(&elems, x)),
		accel.CopyAsync(s, accel.Host(result), x),
		s.Sync(context.Background()),
	)
	fmt.Println(result, err)
	// Output: [0 1 4 9] <nil>
}
