package costmodel

import (
	"math"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
)

func TestADefinedOperatorBringsItsRates(t *testing.T) {
	table, sum := sample(), sumOf(t, fold.Float32)
	defined := &fold.Kernel{Type: sum.Type, Code: fold.Defined, ResultSize: sum.ResultSize}
	asSum := Rates{table.HostRate[fold.Float32][fold.Sum], table.DeviceRate[WidthIndex(4)]}
	for _, m := range everyMessage(sum) {
		m.Bytes = 64 << 20
		want := table.Estimate(m)
		m.Kernel = defined
		with := func(r Rates) Costs {
			m.Rates = r
			return table.Estimate(m)
		}
		if got := with(asSum); got != want {
			t.Fatalf("%+v costs %v, and a sum %v", m, got, want)
		}
		if got := with(Rates{asSum.Host / 1e4, asSum.Device}); got.Host <= want.Host || got.Device != want.Device {
			t.Fatalf("%+v is slow on the host and costs %v, and a sum %v", m, got, want)
		}
		if got := with(Rates{asSum.Host, asSum.Device / 1e4}); got.Device <= want.Device || got.Host != want.Host {
			t.Fatalf("%+v is slow on the device and costs %v, and a sum %v", m, got, want)
		}
		if got := with(Rates{}); !math.IsInf(got.Device, 1) {
			t.Fatalf("%+v has no rates and costs %v", m, got)
		}
	}
	if table.Trivial(defined, 16) {
		t.Error("an operator of unknown speed is trivial")
	}
}
