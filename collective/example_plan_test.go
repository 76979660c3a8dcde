package collective_test

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/reduce"
)

func ExamplePlan_Run() {
	ctx, world := join()
	defer world.Close()

	x := []int{1}
	sum, err := collective.PlanAllreduce(world, accel.Host(x), accel.Host(x), reduce.Sum)
	must(err)
	defer sum.Close()
	for range 3 {
		x[0] *= 10
		must(sum.Run(ctx))
		fmt.Println(x[0])
	}
	// Output:
	// 10
	// 100
	// 1000
}

func ExamplePlan_Start() {
	ctx, world := join()
	defer world.Close()

	norm := accel.Host([]float64{0.25})
	largest, err := collective.PlanAllreduce(world, norm, norm, reduce.Max)
	must(err)
	request, err := largest.Start()
	must(err)
	fmt.Println("computing, but not with the norm")
	must(request.Wait(ctx))
	fmt.Println(norm.Elems())
	// Output:
	// computing, but not with the norm
	// [0.25]
}

func ExamplePlan_Enqueue() {
	ctx, world := join()
	defer world.Close()
	gpu, err := emu.Open(0) // or cuda.Open
	must(err)
	defer gpu.Close()
	stream, err := gpu.DefaultStream()
	must(err)

	gradient, err := accel.Alloc[float32](gpu, 3)
	must(err)
	average, err := collective.PlanAllreduce(world, gradient, gradient, reduce.Avg)
	must(err)
	mean := make([]float32, 3)
	must(accel.FillAsync(stream, gradient, 0.5))
	must(average.Enqueue(stream))
	must(accel.CopyAsync(stream, accel.Host(mean), gradient))
	must(stream.Sync(ctx)) // the only wait
	fmt.Println(mean)
	// Output: [0.5 0.5 0.5]
}

// A bound plan can be captured, and replayed with the work around it.
func ExamplePlan_Bind() {
	ctx, world := join()
	defer world.Close()
	gpu, err := emu.Open(0) // or cuda.Open
	must(err)
	defer gpu.Close()
	stream, err := gpu.DefaultStream()
	must(err)

	x, err := accel.Alloc[int32](gpu, 1)
	must(err)
	must(accel.Fill(x, 1))
	largest, err := collective.PlanAllreduce(world, x, x, reduce.Max)
	must(err)
	must(largest.Bind(ctx))
	step, err := stream.Capture(func() error {
		return errors.Join(accel.ReduceAsync(stream, reduce.Sum, x, x, x), largest.Enqueue(stream))
	})
	must(err)
	defer step.Close()
	for range 10 {
		must(step.Launch(stream))
	}
	result := make([]int32, 1)
	must(accel.CopyAsync(stream, accel.Host(result), x))
	must(stream.Sync(ctx))
	fmt.Println(result)
	// Output: [1024]
}

func ExamplePlan_Close() {
	ctx, world := join()
	defer world.Close()

	barrier, err := collective.PlanBarrier(world)
	must(err)
	must(barrier.Close())
	fmt.Println(barrier.Run(ctx))
	// Output: barrier on world: the plan is closed
}
