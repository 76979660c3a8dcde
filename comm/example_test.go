package comm_test

import (
	"context"
	"fmt"
	"log"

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
