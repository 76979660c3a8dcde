package acceltest

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/reduce"
)

// childVariable tells a test that it has the process to itself.
const childVariable = "GOMPI_ACCELTEST_CHILD"

// testDeviceFault runs a kernel on memory that its owner has freed. On a GPU that ends the
// process's use of the device, so it happens in a child.
func testDeviceFault(r *fixture) {
	if testing.Short() {
		r.Skip("a sanitizer would report the fault")
	}
	if r.faultName == "" {
		r.Skip("the back end does not report faults")
	}
	if os.Getenv(childVariable) == "" {
		pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(r.Name()), "/", "$/^") + "$"
		child := exec.CommandContext(r.Context(), os.Args[0], "-test.v", "-test.timeout=2m", "-test.run="+pattern)
		child.Env = append(os.Environ(), childVariable+"=1")
		if out, err := child.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS: "+r.Name()) {
			r.Errorf("the child: %v\n%s", err, out)
		}
		return
	}

	d := r.openDevice(0)
	s, err := d.NewStream()
	r.must(err)
	e, err := d.NewEvent()
	r.must(err)
	r.setPolicy(settings.Device)
	const whole, n = 64 << 20, 1000
	owner, err := accel.Alloc[float32](d, whole)
	r.must(err)
	x, err := accel.Wrap[float32](d, owner.Slice(whole/2, whole).Addr(), n)
	r.must(err)
	sound, err := accel.Alloc[float32](d, n)
	r.must(err)
	got := accel.Host(make([]float32, n))
	work := func() {
		release := r.block(s)
		defer release()
		r.must(accel.ReduceAsync(s, reduce.Sum, x, x, x))
		r.must(accel.CopyAsync(s, got, sound))
		r.must(s.Record(e))
	}
	work() // whatever it allocates must not land where the owner was
	r.must(s.Sync(r.Context()))
	r.must(owner.Free())
	r.must(accel.Fill(got, 1))
	work()

	name := r.faultName
	r.expectError("Wait", e.Wait(r.Context()), name)
	r.expectError("Test", errorOf(e.Test()), name)
	r.expectError("Sync", s.Sync(r.Context()), name)
	r.expectError("later work", accel.CopyAsync(s, got, sound), name)
	expect(r, "the destination of a copy behind the fault", got, filled[float32](n, 1))
	r.expectError("closing the device", d.Close(), name)
}

// testHostFailure fails the host's part of a stream's work, which the device cannot see.
func testHostFailure(r *fixture) {
	var streams [4]*accel.Stream
	for i := range streams {
		var err error
		streams[i], err = r.device.NewStream()
		r.must(err)
	}
	failing, second, third, late := streams[0], streams[1], streams[2], streams[3]
	untouched := alloc[byte](r, host, 10)

	release := r.block(failing)
	r.must(r.stream.WaitEvent(r.record(failing)))
	r.call(failing, func() { panic("out of cheese") })
	r.must(accel.FillAsync(failing, untouched, 1))
	after := r.record(failing)
	r.must(second.WaitEvent(after))
	r.must(third.WaitEvent(r.record(second)))
	r.must(accel.FillAsync(third, untouched, 1))
	release()

	r.expectError("Wait", after.Wait(r.Context()), "out of cheese")
	r.must(late.WaitEvent(after))
	for name, s := range map[string]*accel.Stream{
		"the stream": failing, "one that waited for it": second, "one that waited for that": third, "one that waited late": late,
	} {
		r.expectError(name, s.Sync(r.Context()), `operator "call" panicked`, "out of cheese")
		r.expectError(name+", queuing", accel.FillAsync(s, untouched, 1), "out of cheese")
		r.expectError(name+", closing", s.Close(), "out of cheese")
	}
	expect(r, "work behind the failure", untouched, make([]byte, 10))

	// A stream that waited only for earlier work goes on, as does the device.
	x := alloc[byte](r, device, 10)
	fillIn(r, queued, x, 2)
	expect(r, "work elsewhere", x, filled[byte](10, 2))
}
