package offload_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/fold/exact"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/acceltest"
	"github.com/gompirun/gompi/reduce"
)

func TestAccumulateOnAFullDevice(t *testing.T) {
	const n = 64 << 10
	acceltest.IsolateCache(t)
	defer offload.SetProcessPolicy(nil)
	d, err := emu.Open(0)
	succeeds(t, err)
	defer func() { succeeds(t, d.Close()) }()
	x, err := accel.Alloc[float64](d, n)
	succeeds(t, errors.Join(err, accel.Fill(x, 2)))
	table, err := opaque.Unwrap(d).Table()
	succeeds(t, err)
	for i := range table.Down {
		table.Down[i] = 1 // so that the model chooses the device
	}
	free, err := d.FreeMemory()
	succeeds(t, err)
	_, err = accel.Alloc[byte](d, int(free))
	succeeds(t, err)

	var log bytes.Buffer
	var sum reduce.Accumulator
	offload.SetProcessPolicy(offload.NewPolicy(settings.Auto, slog.New(slog.NewTextHandler(&log, nil))))
	succeeds(t, errors.Join(accel.Accumulate(&sum, x), accel.AccumulateProducts(&sum, x, x)))
	if strings.Count(log.String(), "the host operator runs in place") != 1 {
		t.Errorf("the log does not have one warning:\n%s", &log)
	}
	offload.SetProcessPolicy(offload.NewPolicy(settings.Device, slog.New(slog.DiscardHandler)))
	if err := accel.Accumulate(&sum, x); !errors.Is(err, driver.ErrOutOfMemory) {
		t.Errorf("with the device forced, the error is %v", err)
	}
	if got := sum.Float64(); got != 6*n {
		t.Errorf("the sum is %v, want %v", got, 6*n)
	}
}

// The earlier pieces have been added by the time that the device fails.
func TestAFailureInALaterPieceLeavesTheAccumulatorUnchanged(t *testing.T) {
	const n = 1 << 20
	defer offload.SetProcessPolicy(nil)
	for _, mode := range []string{settings.Host, settings.Device} {
		offload.SetProcessPolicy(offload.NewPolicy(mode, slog.New(slog.DiscardHandler)))
		d, err := emu.Open(0)
		succeeds(t, err)
		x, err := accel.Alloc[float64](d, n)
		succeeds(t, errors.Join(err, accel.Fill(x, 2)))
		tooLong := opaque.WrapValue[accel.Buffer[float64]](opaque.Unwrap(&x).Range(0, 8*(n+1)))
		y := accel.Host(make([]float64, n+1))
		succeeds(t, accel.Fill(y, 1))
		var sum reduce.Accumulator
		sum.Add(7)
		if err := accel.AccumulateProducts(&sum, tooLong, y); err == nil || sum.Float64() != 7 {
			t.Errorf("on the %s, the error is %v and the sum %v, want an error and 7", mode, err, sum.Float64())
		}
		_ = d.Close() // the device has failed
	}
}

func TestAccumulateStopsWhenItsCheckFails(t *testing.T) {
	const n = 4 << 20
	d, err := emu.Open(0)
	succeeds(t, err)
	defer func() { succeeds(t, d.Close()) }()
	onHost := accel.Host(make([]float64, n))
	onDevice, err := accel.Alloc[float64](d, n)
	succeeds(t, errors.Join(err, accel.Fill(onDevice, 1), accel.Fill(onHost, 1)))
	stop := errors.New("stop")
	for _, c := range []struct {
		mode string
		x    accel.Buffer[float64]
	}{{settings.Host, onHost}, {settings.Host, onDevice}, {settings.Device, onHost}} {
		terms, err := offload.TermsOf[float64](*opaque.Unwrap(&c.x))
		succeeds(t, err)
		var sum exact.Sum
		_, err = offload.Accumulate(offload.NewPolicy(c.mode, slog.New(slog.DiscardHandler)), &sum, &terms, func() error { return stop })
		if !errors.Is(err, stop) || sum.Float64() > n/2 {
			t.Errorf("on the %s, of %v memory: the error is %v after %v terms", c.mode, c.x.Kind(), err, sum.Float64())
		}
	}
}
