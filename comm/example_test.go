package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleInit() {
	world, err := comm.Init(context.Background(), comm.Config{})
	must(err)
	defer world.Close()
	fmt.Printf("rank %d of %d\n", world.Rank(), world.Size())
	// Output: rank 0 of 1
}

func ExampleAlloc() {
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	must(err)
	defer world.Close()

	x, err := comm.Alloc[float32](world, 1<<20)
	must(err)
	x.Elems()[0] = 2.5
	must(collective.Allreduce(ctx, world, x, x, reduce.Max))
	fmt.Println(x.Elems()[:2], world.LastRoute().Operator)
	must(x.Free())
	// Output: [2.5 0] host
}

// join starts the examples. They run alone, as a job of one rank.
func join() (context.Context, *comm.Comm) {
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	must(err)
	return ctx, world
}

func ExampleComm_Rank() {
	_, world := join()
	defer world.Close()

	for task := world.Rank(); task < 2; task += world.Size() {
		fmt.Println("doing task", task)
	}
	// Output:
	// doing task 0
	// doing task 1
}

func ExampleComm_Size() {
	_, world := join()
	defer world.Close()

	fmt.Println("samples for each rank:", 1000/world.Size())
	// Output: samples for each rank: 1000
}

func ExampleComm_LocalRank() {
	_, world := join()
	defer world.Close()

	const gpus = 4
	fmt.Println("this rank takes GPU", world.LocalRank()%gpus)
	// Output: this rank takes GPU 0
}

func ExampleComm_LocalSize() {
	_, world := join()
	defer world.Close()

	fmt.Println("GiB of cache for each rank of this host:", 64/world.LocalSize())
	// Output: GiB of cache for each rank of this host: 64
}

func ExampleComm_Split() {
	ctx, world := join()
	defer world.Close()

	const columns = 4
	row, err := world.Split(ctx, world.Rank()/columns, world.Rank()%columns)
	must(err)
	defer row.Close()
	fmt.Printf("column %d of a row of %d\n", row.Rank(), row.Size())
	// Output: column 0 of a row of 1
}

func ExampleComm_SplitByHost() {
	ctx, world := join()
	defer world.Close()

	host, err := world.SplitByHost(ctx)
	must(err)
	defer host.Close()
	if host.Rank() == 0 {
		fmt.Println("this rank reads the input for its host")
	}
	must(collective.Barrier(ctx, host))
	// Output: this rank reads the input for its host
}

func ExampleComm_Dup() {
	ctx, world := join()
	defer world.Close()

	// A goroutine with a communicator of its own need not keep in step with the others.
	background, err := world.Dup(ctx)
	must(err)
	defer background.Close()
	done := make(chan error)
	go func() { done <- collective.Barrier(ctx, background) }()
	fmt.Println(collective.Barrier(ctx, world), <-done)
	// Output: <nil> <nil>
}

func ExampleComm_Err() {
	ctx, world := join()
	defer world.Close()

	late, cancel := context.WithTimeout(ctx, 0)
	defer cancel()

	// A deadline only ends a receive.
	_, err := comm.Recv(late, world, accel.Host(make([]int, 1)), comm.AnySource, 0)
	fmt.Println(errors.Is(err, context.DeadlineExceeded), errors.Is(err, comm.ErrBroken), world.Err())

	// In a collective, it breaks the communicator.
	err = collective.Barrier(late, world)
	fmt.Println(errors.Is(err, context.DeadlineExceeded), errors.Is(err, comm.ErrBroken), world.Err())
	// Output:
	// true false <nil>
	// true true state on world: rank 0 gave up: context deadline exceeded
}

func ExampleComm_Shrink() {
	ctx, world := join()
	defer world.Close()

	// Giving up on a collective breaks a communicator, as does losing a rank.
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	fmt.Println("broken:", collective.Barrier(cancelled, world) != nil, collective.Barrier(ctx, world) != nil)

	survivors, err := world.Shrink(ctx)
	must(err)
	must(collective.Barrier(ctx, survivors))
	fmt.Println("ranks that go on:", survivors.Size())
	// Output:
	// broken: true true
	// ranks that go on: 1
}

func ExampleComm_Close() {
	ctx, world := join()
	must(world.Close())
	fmt.Println(errors.Is(collective.Barrier(ctx, world), comm.ErrClosed))
	// Output: true
}

func ExampleComm_Abort() {
	_, world := join()
	defer world.Close()

	if _, err := os.Getwd(); err != nil {
		log.Print(err)
		world.Abort(3)
	}
	fmt.Println("this rank has a directory to work in")
	// Output: this rank has a directory to work in
}

func ExampleComm_LastRoute() {
	ctx, world := join()
	defer world.Close()

	_, err := collective.AllreduceValue(ctx, world, 1, reduce.Sum)
	must(err)
	fmt.Printf("%+v\n", world.LastRoute())
	// Output: {Transport:none Algorithm:none Operator:host}
}

func ExampleError() {
	ctx, world := join()
	defer world.Close()

	late, cancel := context.WithTimeout(ctx, 0)
	defer cancel()
	if e, ok := errors.AsType[*comm.Error](collective.Barrier(late, world)); ok {
		fmt.Printf("rank %d gave up on %s number %d: %v\n", e.Rank, e.Op, e.Seq, errors.Is(e, context.DeadlineExceeded))
	}
	// Output: rank 0 gave up on barrier number 1: true
}
