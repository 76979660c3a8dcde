package comm_test

import (
	"context"
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

func ExampleRun() {
	err := comm.Run(context.Background(), 4, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
		sum, err := collective.AllreduceValue(ctx, world, world.Rank(), reduce.Sum)
		if err == nil && world.Rank() == 2 {
			err = fmt.Errorf("the sum on %v is %d", world, sum)
		}
		if err != nil {
			return err
		}
		return collective.Barrier(ctx, world) // this fails, since rank 2 has
	})
	fmt.Println(err)
	// Output: rank 2: the sum on world is 6
}

func ExampleSendValue() {
	type order struct {
		Name  string
		Parts map[string]int
	}
	must(comm.Run(context.Background(), 2, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
		if world.Rank() == 1 {
			return comm.SendValue(ctx, world, order{"bicycle", map[string]int{"wheel": 2}}, 0, 0)
		}
		o, status, err := comm.RecvValue[order](ctx, world, comm.AnySource, comm.AnyTag)
		fmt.Println(o, "from rank", status.Source)
		return err
	}))
	// Output: {bicycle map[wheel:2]} from rank 1
}

func ExampleRecvValue() {
	ctx, world := join()
	defer world.Close()

	must(comm.SendValue(ctx, world, "seven", world.Rank(), 0))
	_, _, err := comm.RecvValue[int](ctx, world, world.Rank(), 0)
	fmt.Println(err)
	// Output: recv on world: rank 0 sent a value of type string, and this rank expects int
}

func ExampleRecvSlice() {
	ctx, world := join()
	defer world.Close()

	must(comm.Send(ctx, world, accel.Host([]int{2, 3, 5}), world.Rank(), 0))
	primes, _, err := comm.RecvSlice[int](ctx, world, comm.AnySource, comm.AnyTag)
	must(err)
	fmt.Println(primes)
	// Output: [2 3 5]
}

func ExampleSendSync() {
	must(comm.Run(context.Background(), 2, comm.Config{}, func(ctx context.Context, world *comm.Comm) error {
		if world.Rank() == 0 {
			return comm.SendSync(ctx, world, accel.Host([]int{7}), 1, 0) // it returns once rank 1 is receiving
		}
		got, _, err := comm.RecvSlice[int](ctx, world, 0, 0)
		fmt.Println(got)
		return err
	}))
	// Output: [7]
}

func ExampleStartSendSync() {
	ctx, world := join()
	defer world.Close()

	r, err := comm.StartSendSync(world, accel.Host([]int{7}), world.Rank(), 0)
	must(err)
	fmt.Println(r.Test())
	_, _, err = comm.RecvSlice[int](ctx, world, world.Rank(), 0)
	must(err)
	fmt.Println(r.Wait(ctx))
	// Output:
	// false <nil>
	// <nil>
}
