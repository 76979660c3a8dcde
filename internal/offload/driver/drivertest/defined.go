package drivertest

import (
	"errors"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/exprtest"
)

// valueShapes tries many values in each of a back end's code paths for a fold.
func valueShapes(count int) []shape {
	return []shape{
		{count: count, sources: 2, fresh: 1},
		{count: count/4 + 1, sources: 2, fresh: 1, skews: unequalSkews},
		{count: count/4 + 1, sources: 3, fresh: 1, skews: []int{1}},
	}
}

// testDefinedOperations compares each operation on each type with the simulator, byte for byte.
func testDefinedOperations(r *fixture) {
	b := r.newBatch()
	for _, k := range exprtest.Every() {
		b.check(k, valueShapes(r.scale(50, 50, 40_000)), againstReference)
	}
}

func testDefinedAtRandom(r *fixture) {
	b, operators, steps := r.newBatch(), r.scale(exprtest.Layouts, exprtest.Layouts, 10*exprtest.Layouts), 0
	for seed := range operators {
		k := exprtest.Random(uint64(seed))
		b.check(k, valueShapes(r.scale(50, 50, 4000)), againstReference)
		steps += len(k.Program.Steps)
	}
	r.Logf("%d operators, %d steps", operators, steps)
}

// testDefinedShapes folds elements of many sizes and alignments in every shape.
func testDefinedShapes(r *fixture) {
	kernels := exprtest.Samples()
	for seed := range exprtest.Layouts {
		kernels = append(kernels, exprtest.Random(uint64(seed)))
	}
	b := r.newBatch()
	for _, k := range kernels {
		shapes := slices.Concat(sourceShapes(k, []int{1, 2, 7}, 21), destinationShapes(k, []int{64})[:2], pinnedShapes(k)[:1])
		if r.hardware && !r.small {
			shapes = slices.Concat(sourceShapes(k, append(upTo(18)[1:], 64), 300), lengthShapes(k), skewShapes(k),
				destinationShapes(k, []int{1, 2, 3, 16, 17, 64}), manyOperandShapes(k), pinnedShapes(k))
		}
		b.check(k, shapes, againstReference)
	}
}

// testLoad loads operators while a stream is blocked, on the goroutine that will unblock it.
func testLoad(r *fixture) {
	load := func(k *fold.Kernel) bool {
		ready, err := r.device.Load(k)
		r.must(err)
		return ready
	}
	early, word := exprtest.Random(1000*exprtest.Layouts), r.alloc(driver.PinnedMemory, 4)
	hostWord(word, 0).Store(0)
	held, err := r.device.NewStream()
	r.must(err)
	end := r.newEvent()
	r.must(errors.Join(held.Await(word.Addr, 1), held.Record(end)))
	timer := time.AfterFunc(timeout/10, func() { hostWord(word, 0).Store(1) })
	r.must(held.Close())
	if hostWord(word, 0).Load() != 0 {
		r.Skip("closing a stream waits for its work, as under a sanitizer")
	}
	late := exprtest.Random(1001 * exprtest.Layouts)
	if !load(early) {
		r.Error("an operator that was resolved before the Await is not ready")
	}
	r.Logf("one that was resolved after it is ready: %v", load(late))
	if !timer.Stop() {
		r.Error("Load waited for an Await")
	}
	hostWord(word, 0).Store(1)
	r.must(poll(end.Done))
	if !load(late) {
		r.Error("an operator is not ready though no stream is blocked")
	}
}

func testLoadBuiltIn(r *fixture) {
	load := func(r *fixture, k *fold.Kernel) {
		if ready, err := r.device.Load(k); !ready || err != nil {
			r.Errorf("loading %s gives %v, %v", nameOf(k), ready, err)
		}
	}
	r.run("FirstUse", func(r *fixture) {
		fresh, k := r.newFixture(r.T, r.openDevice(r.T, 0)), r.sumOf(fold.Float32)
		load(fresh, k)
		load(fresh, k)
		fresh.newBatch().check(k, sourceShapes(k, []int{2, 3}, someVectors(k)), againstReference)
	})
	r.run("WhileBlocked", func(r *fixture) {
		g := r.newBlocker()
		defer g.block(r.stream, unblockAfter)()
		for _, k := range fold.Builtins() {
			load(r, k)
		}
		if !g.blocked() {
			r.Error("Load waited for an Await")
		}
	})
}
