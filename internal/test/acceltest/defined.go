package acceltest

import (
	"math"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/exprtest"
	"github.com/gompirun/gompi/kernels/expr"
	"github.com/gompirun/gompi/reduce"
)

// triple has a size that is no power of two.
type triple [3]uint32

var rotate = expr.MustDefine("rotate", func(x, y expr.Value[triple]) expr.Value[triple] {
	at := expr.Index[uint32, triple]
	return expr.Make[triple](at(x, 1).Sub(at(y, 0)), at(x, 2).Mul(at(y, 1)), at(x, 0).Xor(at(y, 2)))
})

func testDefinedOperators(r *fixture) {
	checkType[float32](r, exprtest.AbsMax)
	if !r.sample {
		checkType[triple](r, rotate)
	}
}

// testDefinedRates compares operators that differ some hundredfold in work.
func testDefinedRates(r *fixture) {
	r.need(driver.Division)
	costly := expr.MustDefine("costly", func(x, y expr.Value[float32]) expr.Value[float32] {
		for range 100 {
			x = x.Div(y).Sqrt()
		}
		return x
	})
	estimate := func(k *fold.Kernel) costmodel.Costs {
		m := costmodel.Reduction{Kernel: k, Bytes: 1 << 30, Dsts: costmodel.PlaceCounts{costmodel.Resident: 1}, Srcs: costmodel.PlaceCounts{costmodel.Resident: 2}}
		c, err := opaque.Unwrap(r.device).Estimate(m)
		r.must(err)
		return c
	}
	k := exprtest.Kernel[float32](costly)
	light, heavy := estimate(exprtest.Kernel[float32](exprtest.AbsMax)), estimate(k)
	if r.device.Info().Backend != "emu" && heavy.Device == estimate(exprtest.Kernel[float32](reduce.Sum)).Device {
		r.Skip("the GPU is busy or under a sanitizer, so the rate of a sum stands in for the operator's")
	}
	measured := light.Host > 0 && light.Device > 0 && light.Host != heavy.Host && light.Device != heavy.Device && !math.IsInf(heavy.Host+heavy.Device, 0)
	// The emulator's times depend on the scheduler.
	if !measured || r.device.Info().Backend != "emu" && (light.Host > heavy.Host || light.Device > heavy.Device) {
		r.Errorf("a light operator costs %+v, and a heavy one %+v", light, heavy)
	}
	if again := estimate(k); again != heavy {
		r.Errorf("the costs changed from %+v to %+v", heavy, again)
	}
	r.Logf("seconds for 1 GiB: %+v and %+v", light, heavy)
}

// testDefinedWhileBlocked uses operators for the first time while a stream waits for the test.
func testDefinedWhileBlocked(r *fixture) {
	other := r.newStream(r.device)
	x, y := allocWith(r, device, []int32{1, 2, 3}), allocWith(r, device, []int32{4, 5, 6})
	dsts := []accel.Buffer[int32]{alloc[int32](r, device, 3), alloc[int32](r, device, 3), alloc[int32](r, device, 3)}
	release := r.block(r.stream)
	var op reduce.Op
	for i, mode := range policies {
		r.setPolicy(mode)
		op = expr.MustDefine("weigh", func(x, y expr.Value[int32]) expr.Value[int32] { return x.Mul(expr.Const(int32(10 + i))).Add(y) })
		r.must(accel.ReduceAsync(other, op, dsts[i], x, y))
		r.must(other.Sync(r.Context()))
		r.must(accel.Reduce(op, dsts[i], dsts[i], y))
	}
	release()
	r.sync()
	for i, dst := range dsts {
		w := int32(10 + i)
		expect(r, "the result under "+policies[i], dst, []int32{(w+4)*w + 4, (2*w+5)*w + 5, (3*w+6)*w + 6})
	}
	before := r.device.Stats().Kernels
	r.must(accel.Reduce(op, dsts[0], x, y))
	if r.device.Stats().Kernels == before {
		r.Error("the device does not run the operator once no stream is blocked")
	}
}
