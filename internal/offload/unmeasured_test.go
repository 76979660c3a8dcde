package offload_test

import (
	"errors"
	"log/slog"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/acceltest"
	"github.com/gompirun/gompi/reduce"
)

func TestReduceWorksOnADeviceThatIsTooFullToMeasure(t *testing.T) {
	const n = 64 << 10
	acceltest.IsolateCache(t)
	offload.SetProcessPolicy(offload.NewPolicy(settings.Auto, slog.New(slog.DiscardHandler)))
	defer offload.SetProcessPolicy(nil)
	d, err := emu.Open(0)
	succeeds(t, err)
	defer func() { succeeds(t, d.Close()) }()
	s, streamErr := d.NewStream()
	x, allocErr := accel.Alloc[int32](d, n)
	free, freeErr := d.FreeMemory()
	succeeds(t, errors.Join(streamErr, allocErr, freeErr))
	_, err = accel.Alloc[byte](d, int(free))
	succeeds(t, err)

	got := slices.Repeat([]int32{1}, n)
	host := accel.Host(got)
	succeeds(t, errors.Join(
		accel.Reduce(reduce.Sum, x, host, host),
		accel.Reduce(reduce.Sum, host, host, host),
		accel.ReduceAsync(s, reduce.Sum, x, x, x),
		accel.ReduceAsync(s, reduce.Sum, host, host, x),
		s.Sync(t.Context()),
	))
	if !slices.Equal(got, slices.Repeat([]int32{6}, n)) {
		t.Errorf("the sums are %d to %d, want 6", slices.Min(got), slices.Max(got))
	}
	if _, err := opaque.Unwrap(d).Table(); !errors.Is(err, driver.ErrOutOfMemory) {
		t.Errorf("measuring the device gives the error %v", err)
	}
}
