package drivertest

import (
	"errors"
	"slices"
	"strconv"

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
	for _, k := range r.some(exprtest.Every()) {
		b.check(k, valueShapes(r.scale(50, 50, 40_000)), againstReference)
	}
}

// testDefinedAtRandom has a subtest for each round through the layouts, so that several processes can share the work.
func testDefinedAtRandom(r *fixture) {
	for round := range r.scale(1, 1, 10) {
		r.run(strconv.Itoa(round), func(r *fixture) {
			var kernels []*fold.Kernel
			for layout := range exprtest.Layouts {
				kernels = append(kernels, exprtest.Random(uint64(round*exprtest.Layouts+layout)))
			}
			b := r.newBatch()
			for _, k := range r.some(kernels) {
				b.check(k, valueShapes(r.scale(50, 4000, 4000)), againstReference)
			}
		})
	}
}

// testDefinedShapes folds elements of many sizes and alignments in every shape.
func testDefinedShapes(r *fixture) {
	kernels := exprtest.Samples()
	for seed := range exprtest.Layouts {
		kernels = append(kernels, exprtest.Random(uint64(seed)))
	}
	b := r.newBatch()
	for _, k := range r.some(kernels) {
		shapes := slices.Concat(sourceShapes(k, []int{1, 2, 7}, 21), destinationShapes(k, []int{64})[:2], pinnedShapes(k)[:1])
		if r.hardware && !r.small {
			shapes = slices.Concat(sourceShapes(k, append(upTo(18)[1:], 64), 300), lengthShapes(k), skewShapes(k),
				destinationShapes(k, []int{1, 2, 3, 16, 17, 64}), manyOperandShapes(k), pinnedShapes(k))
		}
		b.check(k, shapes, againstReference)
	}
}

// testLoad checks that an operator which has been loaded waits for no held stream.
func testLoad(r *fixture) {
	k, g := exprtest.Random(1000*exprtest.Layouts), r.newBlocker()
	if r.sample || !r.computes(k) {
		k = exprtest.Kernel[float32](exprtest.AbsMax)
	}
	x := []driver.Addr{r.allocWith(driver.DeviceMemory, filled(k.Type.Size, 0)).Addr}
	r.must(r.device.Load(k))
	defer g.block(r.stream, unblockAfter)()
	r.must(errors.Join(r.device.Load(k), r.stream.Fold(k, fold.Pass{}, x, x, 1)))
	if !g.blocked() {
		r.Error("a loaded operator waited for a held stream")
	}
	g.unblock()
	r.sync()
}

func testLoadBuiltIn(r *fixture) {
	r.run("FirstUse", func(r *fixture) {
		fresh, k := r.newFixture(r.T, r.openDevice(r.T, 0)), r.sumOf(fold.Float32)
		r.must(errors.Join(fresh.device.Load(k), fresh.device.Load(k)))
		fresh.newBatch().check(k, sourceShapes(k, []int{2, 3}, someVectors(k)), againstReference)
	})
	r.run("WhileBlocked", func(r *fixture) {
		g, kernels := r.newBlocker(), r.some(fold.Builtins())
		if !r.has(driver.Precompiled) {
			kernels = kernels[len(kernels)-1:] // compiling them all would outlast the blocker
		}
		defer g.block(r.stream, unblockAfter)()
		for _, k := range kernels {
			r.must(r.device.Load(k))
		}
		if !g.blocked() {
			r.Error("Load waited for an Await")
		}
	})
}
