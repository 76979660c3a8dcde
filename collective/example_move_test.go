package collective_test

import (
	"fmt"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
)

func ExampleBcast() {
	ctx, world := join()
	defer world.Close()

	type settings struct {
		Steps int
		Rate  float64
	}
	s := make([]settings, 1)
	if world.Rank() == 0 {
		s[0] = settings{Steps: 100, Rate: 0.01}
	}
	must(collective.Bcast(ctx, world, accel.Host(s), 0))
	fmt.Printf("%+v\n", s[0])
	// Output: {Steps:100 Rate:0.01}
}

func ExampleGather() {
	ctx, world := join()
	defer world.Close()

	var all []float64 // only the root needs room
	if world.Rank() == 0 {
		all = make([]float64, 2*world.Size())
	}
	must(collective.Gather(ctx, world, accel.Host(all), accel.Host([]float64{1.5, 2.5}), 0))
	fmt.Println(all)
	// Output: [1.5 2.5]
}

func ExampleGatherv() {
	ctx, world := join()
	defer world.Close()

	line := fmt.Appendf(nil, "rank %d is done\n", world.Rank())
	counts, total := make([]int, world.Size()), 0
	must(collective.Gather(ctx, world, accel.Host(counts), accel.Host([]int{len(line)}), 0))
	for _, n := range counts {
		total += n
	}
	text := make([]byte, total)
	must(collective.Gatherv(ctx, world, accel.Host(text), accel.Host(line), counts, 0))
	fmt.Printf("%s", text)
	// Output: rank 0 is done
}

func ExampleScatter() {
	ctx, world := join()
	defer world.Close()

	var seeds []int
	if world.Rank() == 0 {
		for rank := range world.Size() {
			seeds = append(seeds, 1000+rank)
		}
	}
	mine := make([]int, 1)
	must(collective.Scatter(ctx, world, accel.Host(mine), accel.Host(seeds), 0))
	fmt.Println("seed", mine[0])
	// Output: seed 1000
}

func ExampleScatterv() {
	ctx, world := join()
	defer world.Close()

	tasks := []int{2, 3, 5, 7, 11}
	counts := deal(len(tasks), world.Size())
	mine := make([]int, counts[world.Rank()])
	must(collective.Scatterv(ctx, world, accel.Host(mine), accel.Host(tasks), counts, 0))
	fmt.Println(mine)
	// Output: [2 3 5 7 11]
}

func ExampleAllgather() {
	ctx, world := join()
	defer world.Close()

	ports := make([]int, world.Size())
	ports[world.Rank()] = 8080 // in place, a rank passes its own block
	must(collective.Allgather(ctx, world, accel.Host(ports), accel.Host(ports)))
	fmt.Println(ports)
	// Output: [8080]
}

func ExampleAllgatherv() {
	ctx, world := join()
	defer world.Close()

	all := make([]int, 3)
	counts := deal(len(all), world.Size())
	mine := make([]int, counts[world.Rank()])
	for i := range mine {
		mine[i] = 10*world.Rank() + i
	}
	must(collective.Allgatherv(ctx, world, accel.Host(all), accel.Host(mine), counts))
	fmt.Println(all)
	// Output: [0 1 2]
}

func ExampleAlltoall() {
	ctx, world := join()
	defer world.Close()

	// Each rank has a row of a square matrix, and gets a column.
	x := make([]int, world.Size())
	for column := range x {
		x[column] = 10*(world.Rank()+1) + column + 1
	}
	must(collective.Alltoall(ctx, world, accel.Host(x), accel.Host(x)))
	fmt.Println(x)
	// Output: [11]
}

func ExampleAlltoallv() {
	ctx, world := join()
	defer world.Close()

	// Each rank owns an equal range of the keys from 0 to 99. It first learns how many will come.
	sorted := []int{8, 42, 97}
	to, from, total := make([]int, world.Size()), make([]int, world.Size()), 0
	for _, key := range sorted {
		to[key*world.Size()/100]++
	}
	must(collective.Alltoall(ctx, world, accel.Host(from), accel.Host(to)))
	for _, n := range from {
		total += n
	}
	owned := make([]int, total)
	must(collective.Alltoallv(ctx, world, accel.Host(owned), accel.Host(sorted), from, to))
	fmt.Println(owned)
	// Output: [8 42 97]
}
