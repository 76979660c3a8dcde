package comm_test

import "fmt"

// If the network is partitioned, Shrink succeeds on every side. Only one side can have more than half of
// the job's ranks, so a program that must not go on twice checks for that.
func ExampleComm_Shrink_quorum() {
	ctx, world := join()
	defer world.Close()

	survivors, err := world.Shrink(ctx)
	must(err)
	if survivors.Size() <= world.Size()/2 {
		fmt.Println("this side has no quorum, and stops")
		return
	}
	fmt.Printf("%d of %d ranks go on\n", survivors.Size(), world.Size())
	// Output: 1 of 1 ranks go on
}
