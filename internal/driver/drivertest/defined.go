package drivertest

import (
	"slices"

	"github.com/gompirun/gompi/internal/driver"
	"github.com/gompirun/gompi/internal/exprtest"
	"github.com/gompirun/gompi/internal/fold"
)

// valueShapes tries many values in each of a back end's ways through a fold.
func valueShapes(count int) []shape {
	return []shape{
		{count: count, sources: 2, fresh: 1},
		{count: count/4 + 1, sources: 2, fresh: 1, skews: unequalSkews},
		{count: count/4 + 1, sources: 3, fresh: 1, skews: []int{1}},
	}
}

// testDefinedOperations holds each operation on each type to the simulator, byte for byte.
func testDefinedOperations(r *rig) {
	b := r.newBatch()
	for _, k := range exprtest.Every() {
		b.check(k, valueShapes(r.scale(50, 50, 40_000)), againstReference)
	}
}

func testDefinedAtRandom(r *rig) {
	b, operators, steps := r.newBatch(), r.scale(exprtest.Layouts, exprtest.Layouts, 10*exprtest.Layouts), 0
	for seed := range operators {
		k := exprtest.Random(uint64(seed))
		b.check(k, valueShapes(r.scale(50, 50, 4000)), againstReference)
		steps += len(k.Program.Steps)
	}
	r.Logf("%d operators, %d steps", operators, steps)
}

// testDefinedShapes folds elements of many sizes and alignments in every shape.
func testDefinedShapes(r *rig) {
	kernels := exprtest.Samples()
	for seed := range exprtest.Layouts {
		kernels = append(kernels, exprtest.Random(uint64(seed)))
	}
	b := r.newBatch()
	for _, k := range kernels {
		shapes := slices.Concat(sourceShapes(k, []int{1, 2, 7}, 21), destinationShapes(k, []int{64})[:2], pinnedShapes(k)[:1])
		if r.hardware && !r.small {
			shapes = slices.Concat(sourceShapes(k, append(upTo(18)[1:], 64), 300), lengthShapes(k), skewShapes(k),
				destinationShapes(k, []int{1, 2, 3, 16, 17, 64}), crowdShapes(k), pinnedShapes(k))
		}
		b.check(k, shapes, againstReference)
	}
}

// testDefinedBesideAwait uses an operator for the first time while another stream is held,
// as the goroutine does that will let that stream go.
func testDefinedBesideAwait(r *rig) {
	k := exprtest.Random(1000 * exprtest.Layouts)
	x, word, held := r.alloc(driver.DeviceMemory, k.Type.Size).Addr, r.alloc(driver.PinnedMemory, 4), r.newStream()
	r.must(r.stream.Fill(x, 0, 1, k.Type.Size))
	r.sync()
	hostWord(word, 0).Store(0)
	r.must(held.Await(word.Addr, 1))
	defer hostWord(word, 0).Store(1)
	queued := make(chan error, 1)
	go func() { queued <- r.stream.Fold(k, fold.Pass{}, []driver.Addr{x}, []driver.Addr{x, x}, 1) }()
	r.must(poll(func() (bool, error) { return len(queued) > 0, nil }))
	r.must(<-queued)
	r.sync()
}
