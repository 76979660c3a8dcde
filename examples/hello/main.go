// Hello sums a number over all ranks.
//
//	gompirun -n 4 ./hello
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/reduce"
)

func main() {
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	if err != nil {
		log.Fatal(err)
	}
	x := []int{world.Rank() + 1}
	if err := collective.Allreduce(ctx, world, accel.Host(x), accel.Host(x), reduce.Sum); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("hello from rank %d of %d: the sum is %d\n", world.Rank(), world.Size(), x[0])
	world.Close()
}
