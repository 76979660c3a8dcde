package main

import (
	"testing"

	"github.com/gompirun/gompi/examples/internal/programtest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func Example() {
	main()
	// Output: hello from rank 0 of 1: the sum is 1
}

func TestEveryRankGetsTheSum(t *testing.T) {
	programtest.Job{Ranks: 3}.Prints(t,
		"hello from rank 0 of 3: the sum is 6\n", "hello from rank 1 of 3: the sum is 6\n", "hello from rank 2 of 3: the sum is 6\n")
}
