package acceltest

import (
	"math"

	"github.com/gompirun/gompi/internal/exprtest"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/model"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/kernels/expr"
)

// triple has a size that is no power of two.
type triple [3]uint32

var rotate = expr.MustDefine("rotate", func(x, y expr.Value[triple]) expr.Value[triple] {
	at := expr.Index[uint32, triple]
	return expr.Make[triple](at(x, 1).Sub(at(y, 0)), at(x, 2).Mul(at(y, 1)), at(x, 0).Xor(at(y, 2)))
})

func testDefinedOperators(r *rig) {
	checkType[float32](r, exprtest.AbsMax)
	checkType[triple](r, rotate)
}

// testDefinedRates compares operators that differ some hundredfold in work.
func testDefinedRates(r *rig) {
	costly := expr.MustDefine("costly", func(x, y expr.Value[float32]) expr.Value[float32] {
		for range 100 {
			x = x.Div(y).Sqrt()
		}
		return x
	})
	estimate := func(k *fold.Kernel) model.Costs {
		m := model.Message{Kernel: k, Bytes: 1 << 30, Dsts: model.Tally{model.Resident: 1}, Srcs: model.Tally{model.Resident: 2}}
		c, err := (*offload.Device)(r.device).Estimate(m)
		r.must(err)
		return c
	}
	k := exprtest.Kernel[float32](costly)
	light, heavy := estimate(exprtest.Kernel[float32](exprtest.AbsMax)), estimate(k)
	if !(0 < light.Host && light.Host < heavy.Host && 0 < light.Device && light.Device < heavy.Device) || math.IsInf(heavy.Host+heavy.Device, 0) {
		r.Errorf("a light operator costs %+v, and a heavy one %+v", light, heavy)
	}
	if again := estimate(k); again != heavy {
		r.Errorf("the costs changed from %+v to %+v", heavy, again)
	}
	r.Logf("seconds for 1 GiB: %+v and %+v", light, heavy)
}
