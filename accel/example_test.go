package accel_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/reduce"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// Add a vector in device memory to one in host memory.
func Example() {
	gpu := must(emu.Open(0)) // or cuda.Open(0)
	defer gpu.Close()

	x := must(accel.Alloc[float32](gpu, 3))
	check(accel.Copy(x, accel.Host([]float32{1, 2, 3})))
	y := accel.Host([]float32{10, 20, 30})
	check(accel.Reduce(reduce.Sum, y, x, y))
	fmt.Println(y.Elems())
	// Output: [11 22 33]
}

func ExampleHost() {
	samples := []int32{1, 2, 3}
	x := accel.Host(samples)
	x.Elems()[0] = 9
	fmt.Println(x.Kind(), x.Len(), x.Device() == nil, samples)
	// Output: host 3 true [9 2 3]
}

func ExampleBuffer_Slice() {
	x := accel.Host([]int32{0, 1, 2, 3, 4})
	fmt.Println(x.Slice(1, 3).Elems())
	// Output: [1 2]
}

func ExampleBuffer_Free() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	x := must(accel.Alloc[float32](gpu, 100))
	fmt.Println(x.Free())
	fmt.Println(x.Free())
	fmt.Println(errors.Is(accel.Fill(x, 0), accel.ErrFreed))
	// Output:
	// <nil>
	// free: buffer was freed already
	// true
}

func ExampleAlloc() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	_, err := accel.Alloc[float64](gpu, 1<<40)
	fmt.Println(errors.Is(err, accel.ErrOutOfMemory))

	x := must(accel.Alloc[float64](gpu, 1000))
	fmt.Println(x.Len(), x.Kind(), x.Device(), x.Elems() == nil)
	// Output:
	// true
	// 1000 device emu:0 true
}

func ExampleAllocPinned() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	batch := must(accel.AllocPinned[float32](gpu, 3))
	copy(batch.Elems(), []float32{1, 2, 3})
	check(accel.Copy(must(accel.Alloc[float32](gpu, 3)), batch))
	fmt.Println(gpu.Stats().ToDevice, "bytes sent,", gpu.Stats().Staged, "staged")
	// Output: 12 bytes sent, 0 staged
}

func ExampleAllocManaged() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	x := must(accel.AllocManaged[int32](gpu, 3))
	check(accel.Fill(x, 4)) // on the device
	x.Elems()[1]++          // on the host
	fmt.Println(x.Elems())
	// Output: [4 5 4]
}

func ExampleAdvise() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	weights := must(accel.AllocManaged[float32](gpu, 1000))
	fmt.Println(accel.Advise(weights, accel.ReadMostly))
	fmt.Println(accel.Advise(accel.Host([]float32{1}), accel.ReadMostly))
	// Output:
	// <nil>
	// advise: buffer is not managed memory
}

func ExamplePin() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	result := make([]int32, 3)
	pinned := must(accel.Pin(gpu, result))
	x := must(accel.Alloc[int32](gpu, 3))
	check(accel.Fill(x, 7))
	check(accel.Copy(pinned, x))
	check(pinned.Free()) // result is ordinary memory again
	fmt.Println(result)
	// Output: [7 7 7]
}

func ExamplePinReadOnly() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	table := must(accel.PinReadOnly(gpu, []int32{1, 2, 3}))
	x := must(accel.Alloc[int32](gpu, 3))
	fmt.Println(accel.Copy(x, table))
	fmt.Println(accel.Copy(table, x))
	// Output:
	// <nil>
	// copy: dst: buffer is pinned read-only
}

func ExampleWrap() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	addr := must(accel.Alloc[byte](gpu, 4096)).Addr() // as from cudaMalloc
	x := must(accel.Wrap[float32](gpu, addr, 1024))
	fmt.Println(x.Kind(), x.Len(), x.Addr() == addr)

	_, err := accel.Wrap[float32](gpu, addr, 1025)
	fmt.Println("past the end:", err != nil)
	// Output:
	// device 1024 true
	// past the end: true
}

func ExampleCopy() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	text := accel.Host([]byte("abcdef"))
	x := must(accel.Alloc[byte](gpu, 6))
	check(accel.Copy(x, text))
	check(accel.Copy(x.Slice(1, 6), x.Slice(0, 5))) // the ranges may overlap
	check(accel.Copy(text, x))
	fmt.Printf("%s\n", text.Elems())
	// Output: aabcde
}

func ExampleFill() {
	x := accel.Host(make([]complex64, 3))
	check(accel.Fill(x.Slice(1, 3), 1+2i))
	fmt.Println(x.Elems())
	// Output: [(0+0i) (1+2i) (1+2i)]
}

func ExampleReduce() {
	a, b, c := accel.Host([]int32{1, 8}), accel.Host([]int32{5, 2}), accel.Host([]int32{3, 3})
	check(accel.Reduce(reduce.Max, a, a, b, c))
	fmt.Println(a.Elems())
	// Output: [5 8]
}

func ExampleDevice_Info() {
	gpu := must(emu.Open(1))
	defer gpu.Close()

	info := gpu.Info()
	fmt.Println(info.Backend, info.Index, info.Name, info.Memory>>30, "GiB")
	// Output: emu 1 Emulated device 8 GiB
}

func ExampleDevice_FreeMemory() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	before := must(gpu.FreeMemory())
	must(accel.Alloc[byte](gpu, 1<<20))
	fmt.Println(before - must(gpu.FreeMemory()))
	// Output: 1048576
}

func ExampleDevice_MeasuredBandwidth() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	fmt.Println(must(gpu.MeasuredBandwidth()) > 0)
	// Output: true
}

func ExampleDevice_CanAccess() {
	first, third := must(emu.Open(0)), must(emu.Open(2))
	defer first.Close()
	defer third.Close()

	// Copies work either way: here the data goes through the host.
	fmt.Println(first.CanAccess(third))
	check(accel.Copy(must(accel.Alloc[byte](first, 100)), must(accel.Alloc[byte](third, 100))))
	fmt.Println(third.Stats().ToHost, first.Stats().ToDevice)
	// Output:
	// false
	// 100 100
}

func ExampleDevice_Stats() {
	gpu := must(emu.Open(0))
	defer gpu.Close()

	check(accel.Copy(accel.Host(make([]float32, 250)), must(accel.Alloc[float32](gpu, 250))))
	stats := gpu.Stats()
	fmt.Println(stats.ToHost, stats.ToDevice, stats.Staged)
	// Output: 1000 0 1000
}

func ExampleDevice_PoolUsage() {
	gpu := must(emu.Open(0))
	defer gpu.Close()
	s := must(gpu.DefaultStream())

	check(gpu.SetPoolLimit(1 << 30))
	check(accel.FreeAsync(s, must(accel.AllocAsync[byte](s, 64<<20))))
	check(s.Sync(context.Background()))
	fmt.Printf("%+v\n", must(gpu.PoolUsage()))
	check(gpu.TrimPool(0))
	fmt.Printf("%+v\n", must(gpu.PoolUsage()))
	// Output:
	// {Used:0 Reserved:67108864 Limit:1073741824}
	// {Used:0 Reserved:0 Limit:1073741824}
}

func ExampleView() {
	bits := must(accel.View[uint32](accel.Host([]float32{1, -2})))
	fmt.Printf("%x\n", bits.Elems())
	// Output: [3f800000 c0000000]
}
