package memspace_test

import (
	"cmp"
	"errors"
	"fmt"
	"log"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/memspace"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func ExampleHost() {
	for t := range must(memspace.Host()).All() {
		fmt.Printf("%v: CPUs %v, %d of %d bytes free\n", t, t.CPUs(), t.FreeMemory(), t.Capacity())
	}
}

func ExampleHighestCapacity() { fmt.Println(must(memspace.HighestCapacity())) }

func ExampleHighestBandwidth() {
	if _, err := memspace.HighestBandwidth(); errors.Is(err, memspace.ErrUnknown) {
		fmt.Println("the firmware gives no figures")
	}
}

func ExampleLowestLatency() {
	space, _ := memspace.LowestLatency() // empty if it is not known
	for t := range space.All() {
		latency, _ := t.Latency()
		fmt.Println(t, latency)
	}
}

// Take fast memory if there is some, and otherwise any.
func ExampleHighBandwidthMemory() {
	space, err := memspace.HighBandwidthMemory()
	if errors.Is(err, memspace.ErrUnknown) || errors.Is(err, memspace.ErrEmpty) {
		space = must(memspace.Host())
	}
	fmt.Println(space.Len() > 0)
	// Output: true
}

// The nodes that have processors, emptiest first.
func ExampleSpace() {
	fmt.Println(must(memspace.Host()).
		Filter(func(t memspace.Target) bool { return len(t.CPUs()) > 0 }).
		Sort(func(a, b memspace.Target) int { return cmp.Compare(b.FreeMemory(), a.FreeMemory()) }))
}

func ExampleNewPool() {
	pool := must(memspace.NewPool(must(memspace.Host()), memspace.Options{Policy: memspace.Interleaved}))
	defer pool.Close()
	x := must(memspace.Alloc[float32](pool, 1<<20))
	fmt.Println(pool.Usage().Used)
	check(x.Free())
	fmt.Println(pool.Usage().Used, pool.Usage().Reserved)
	// Output:
	// 4194304
	// 0 4194304
}

func ExampleAlloc() {
	pool := must(memspace.NewPool(must(memspace.Host()), memspace.Options{Policy: memspace.Local}))
	defer pool.Close()
	x := must(memspace.Alloc[int](pool, 3))
	check(accel.Fill(x, 7))
	fmt.Println(x.Elems())
	check(x.Free())
	// Output: [7 7 7]
}

func ExampleLocate() {
	for id, bytes := range must(memspace.Locate(accel.Host([]float64{1, 2, 3}))) {
		fmt.Println(bytes, "bytes on node", id)
	}
}
