package accel_test

import (
	"context"
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/reduce"
)

func ExampleDevice_NewStream() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	s := must(gpu.NewStream())
	x := accel.Host(make([]int32, 3))
	check(accel.FillAsync(s, x, 1))
	check(s.Close()) // waits for the fill
	fmt.Println(s.Device(), x.Elems())
	// Output: emu:0 [1 1 1]
}

func ExampleDevice_AdoptStream() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	handle := must(gpu.NewStream()).Handle() // as from cudaStreamCreate
	s := must(gpu.AdoptStream(handle))
	defer s.Close()
	fmt.Println(s.Handle() == handle)
	// Output: true
}

// A temporary lives only between two points of a stream, and the caller never waits for it.
func ExampleAllocAsync() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	result := make([]float32, 3)
	temp := must(accel.AllocAsync[float32](s, 3))
	check(accel.FillAsync(s, temp, 0.5))
	check(accel.CopyAsync(s, accel.Host(result), temp))
	check(accel.FreeAsync(s, temp))
	check(s.Sync(context.Background()))
	fmt.Println(result)
	// Output: [0.5 0.5 0.5]
}

func ExampleFreeAsync() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	x := must(accel.Alloc[float32](gpu, 3))
	check(accel.FillAsync(s, x, 1))
	check(accel.FreeAsync(s, x)) // the fill still runs
	fmt.Println(accel.FillAsync(s, x, 2))
	// Output: fill: buffer was freed
}

func ExampleCopyAsync() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	x, back := must(accel.Alloc[int32](gpu, 3)), make([]int32, 3)
	check(accel.CopyAsync(s, x, accel.Host([]int32{1, 2, 3})))
	check(accel.CopyAsync(s, accel.Host(back), x))
	check(s.Sync(context.Background()))
	fmt.Println(back)
	// Output: [1 2 3]
}

func ExampleFillAsync() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	x := must(accel.AllocPinned[int32](gpu, 4))
	check(accel.FillAsync(s, x, 1))
	check(accel.FillAsync(s, x.Slice(2, 4), 2))
	check(s.Sync(context.Background()))
	fmt.Println(x.Elems())
	// Output: [1 1 2 2]
}

func ExampleReduceAsync() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	x, y := must(accel.Alloc[float32](gpu, 2)), accel.Host([]float32{1, 5})
	check(accel.FillAsync(s, x, 2))
	check(accel.ReduceAsync(s, reduce.Avg, y, x, y))
	check(s.Sync(context.Background()))
	fmt.Println(y.Elems())
	// Output: [1.5 3.5]
}

func ExamplePrefetchAsync() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	x := must(accel.AllocManaged[int32](gpu, 3))
	check(accel.PrefetchAsync(s, x, accel.DeviceMemory))
	check(accel.FillAsync(s, x, 6))
	check(accel.PrefetchAsync(s, x, accel.HostMemory))
	check(s.Sync(context.Background()))
	fmt.Println(x.Elems())
	// Output: [6 6 6]
}

func ExampleStream_WaitEvent() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	producer, consumer := must(gpu.NewStream()), must(gpu.NewStream())

	x, result := must(accel.Alloc[int32](gpu, 3)), make([]int32, 3)
	filled := must(gpu.NewEvent())
	check(accel.FillAsync(producer, x, 8))
	check(producer.Record(filled))
	check(consumer.WaitEvent(filled))
	check(accel.CopyAsync(consumer, accel.Host(result), x))
	check(consumer.Sync(context.Background()))
	fmt.Println(result)
	// Output: [8 8 8]
}

func ExampleEvent() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	x, e := accel.Host(make([]int32, 3)), must(gpu.NewEvent())
	defer e.Close()
	check(accel.FillAsync(s, x, 9))
	check(s.Record(e))
	check(e.Wait(context.Background()))
	fmt.Println(must(e.Test()), x.Elems())
	// Output: true [9 9 9]
}

func ExampleStream_Capture() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	x := must(accel.AllocPinned[int32](gpu, 1))
	x.Elems()[0] = 1
	double := must(s.Capture(func() error { return accel.ReduceAsync(s, reduce.Sum, x, x, x) }))
	defer double.Close()
	for range 3 {
		check(double.Launch(s))
	}
	check(s.Sync(context.Background()))
	fmt.Println(x.Elems())
	// Output: [8]
}

func ExampleStream_Status() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	status := must(s.Status())
	var failed []uint32
	check(emu.Launch(s, func() {
		if failed[0] == 0 {
			fmt.Println("updating the weights")
		}
	}, emu.Slice(&failed, status)))
	check(s.Sync(context.Background()))
	// Output: updating the weights
}

func ExampleEvent_Since() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	start, end := must(gpu.NewTimedEvent()), must(gpu.NewTimedEvent())
	check(s.Record(start))
	check(accel.FillAsync(s, must(accel.Alloc[float32](gpu, 1<<20)), 1))
	check(s.Record(end))
	check(end.Wait(context.Background()))
	fmt.Println("the fill took some time:", must(end.Since(start)) > 0)
	// Output: the fill took some time: true
}
