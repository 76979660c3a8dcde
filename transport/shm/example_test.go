package shm_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/transport/shm"
)

// The ranks of a host exchange messages through rings of 1 MiB. Ranks on other hosts still use TCP.
func ExampleNew() {
	links := shm.New(shm.Options{RingSize: 1 << 20})
	world, err := comm.Init(context.Background(), comm.Config{Transport: "auto", Links: links})
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()
	fmt.Println("rank", world.Rank(), "of", world.Size())
	// Output: rank 0 of 1
}
