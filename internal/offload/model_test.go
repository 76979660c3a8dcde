package offload

import (
	"math"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// deviceSum opens a device of which no table is cached, and describes a sum of its memory.
func deviceSum(t *testing.T) (*Device, *fakeDevice, costmodel.Reduction) {
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "TMPDIR"} {
		t.Setenv(variable, t.TempDir())
	}
	d, f := openFake(t, 0)
	x := allocOn(t, d, driver.DeviceMemory)
	return d, f, d.Describe(sumKernel(fold.Float32), x, []View{x, x})
}

func TestADeviceThatCannotBeMeasuredCostsInfinityForAWhile(t *testing.T) {
	d, f, m := deviceSum(t)
	p, log := logPolicy(t)
	expectRuledOut := func() {
		if c := p.Estimate(d, m); c != (costmodel.Costs{Device: math.Inf(1)}) || p.Decide(m, c) != HostSide {
			t.Errorf("the costs are %v", c)
		}
	}
	letTimePass := func() { d.model.failedUntil.Store(int64(backoff.Now())) }

	f.kernelErr = errPassing
	expectRuledOut()
	f.expectCalls(t, "an estimate soon after the failure", driverCalls{}, expectRuledOut)
	letTimePass()
	if f.callsOf(expectRuledOut).newStream != 1 {
		t.Error("the device is not measured again")
	}
	expectPool(t, "after the failures", d, 0, 0)

	f.kernelErr = nil
	letTimePass()
	if c := p.Estimate(d, m); !(c.Host > 0 && c.Device > 0) || math.IsInf(c.Device, 0) {
		t.Errorf("once the device works, the costs are %v", c)
	}
	if text := log.String(); strings.Count(text, "level=WARN") != 1 || !strings.Contains(text, errPassing.Error()) {
		t.Errorf("want one warning with the cause, and the log is %q", text)
	}
}

// Stream.Reduce may have to measure the device, and queuing must not wait for the work that is queued already.
func TestMeasuringDoesNotWaitForAStreamToFinish(t *testing.T) {
	d, _, m := deviceSum(t)
	keepBusy(t, newStream(t, d))
	expectReturns(t, "Estimate", func() error {
		_, err := d.Estimate(m)
		return err
	})
}
