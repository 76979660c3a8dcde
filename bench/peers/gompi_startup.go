//go:build ignore

// The least that a gompi job does. The peers' side is mpi_startup.c.
package main

import (
	"context"
	"errors"
	"log"

	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
)

func main() {
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	if err == nil {
		err = errors.Join(collective.Barrier(ctx, world), world.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}
