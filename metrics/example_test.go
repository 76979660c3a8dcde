package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/metrics"
	"github.com/gompirun/gompi/reduce"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleNewCollector() {
	ctx := context.Background()
	world, err := comm.Init(ctx, comm.Config{})
	must(err)
	defer world.Close()
	registry := prometheus.NewRegistry() // promhttp.HandlerFor serves it
	registry.MustRegister(metrics.NewCollector(world))

	x := accel.Host(make([]float32, 1000))
	for range 3 {
		must(collective.Allreduce(ctx, world, x, x, reduce.Sum))
	}

	families, err := registry.Gather()
	must(err)
	for _, f := range families[:2] {
		fmt.Println(f.GetName(), f.GetMetric()[0].GetCounter().GetValue())
	}
	// Output:
	// gompi_collective_bytes_total 12000
	// gompi_collective_calls_total 3
}
