package offload

import (
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/fold/ir"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// unreachablePeak makes every kernel look as if it had waited for a busy GPU.
const unreachablePeak = 1e30

func tableOf(t *testing.T, d *Device) *costmodel.Table {
	t.Helper()
	table, err := d.Table()
	check(t, err)
	return table
}

func isStored(d *Device) bool { return costmodel.UserCache().Load(d.tableKey(), time.Now()) != nil }

// expire checks that the measurements were given this lifetime since start, and ends it.
func expire(t *testing.T, d *Device, start, lifetime time.Duration) {
	t.Helper()
	now := backoff.Now()
	if set := time.Duration(d.model.expires.Swap(int64(now))) - lifetime; set < start || set > now {
		t.Errorf("the measurements expire at %v, which is not %v after a time from %v to %v", set+lifetime, lifetime, start, now)
	}
}

func TestATableOfABusyGPUIsProvisional(t *testing.T) {
	d, f, _ := deviceSum(t)
	d.info.PeakBandwidth = unreachablePeak
	start := backoff.Now()
	first := tableOf(t, d)
	if isStored(d) || costmodel.RateIsDisturbed(first.DeviceRate[0], unreachablePeak) {
		t.Errorf("stored is %v, and the rates are %v", isStored(d), first.DeviceRate)
	}
	expire(t, d, start, measureAgain)

	f.kernelErr, start = errPassing, backoff.Now()
	if tableOf(t, d) != first {
		t.Error("a failure to measure again has lost the table")
	}
	expire(t, d, start, 2*measureAgain)

	f.kernelErr, d.info.PeakBandwidth = nil, 0
	if tableOf(t, d) == first || !isStored(d) || d.model.expires.Load() != 0 {
		t.Error("the GPU is idle, and its table is not replaced and stored for good")
	}
}

func TestAStoredTableOfABusyGPUIsMeasuredAgain(t *testing.T) {
	d, f, _ := deviceSum(t)
	tableOf(t, d)
	for peak, streams := range map[float64]int{0: 0, unreachablePeak: 1} {
		d.model.table.Store(nil)
		d.info.PeakBandwidth = peak
		if got := f.callsOf(func() { tableOf(t, d) }).newStream; got != streams {
			t.Errorf("with a peak of %g, the device was measured %d times, want %d", peak, got, streams)
		}
	}
}

func TestADefinedOperatorsRateOnABusyGPUIsProvisional(t *testing.T) {
	d, f, _ := deviceSum(t)
	table, k := tableOf(t, d), *sumKernel(fold.Float32)
	k.Program = new(ir.Program)
	d.info.PeakBandwidth = unreachablePeak
	start := backoff.Now()
	r, err := d.rates(table, &k)
	if want := table.DeviceRate[costmodel.WidthIndex(4)]; err != nil || r.Device != want {
		t.Errorf("got %g and %v, want the rate of a sum, %g", r.Device, err, want)
	}
	expire(t, d, start, measureAgain)

	d.info.PeakBandwidth = 0
	calls := f.callsOf(func() {
		_, err := d.rates(tableOf(t, d), &k)
		check(t, err)
	})
	if calls.newStream != 1 {
		t.Errorf("afterwards the device was measured %d times, want once", calls.newStream)
	}
}
