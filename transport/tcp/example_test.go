package tcp_test

import (
	"context"
	"fmt"
	"log"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/transport/tcp"
)

// All ranks use TCP, also those of one host, with socket buffers of 4 MiB.
func ExampleNew() {
	links := tcp.New(tcp.Options{SendBuffer: 4 << 20, ReceiveBuffer: 4 << 20})
	world, err := comm.Init(context.Background(), comm.Config{Links: links})
	if err != nil {
		log.Fatal(err)
	}
	defer world.Close()
	fmt.Println("rank", world.Rank(), "of", world.Size())
	// Output: rank 0 of 1
}
