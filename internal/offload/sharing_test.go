package offload

import (
	"bytes"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
)

// manySwitches is the least number in one window that is worth a hint.
var manySwitches = int(math.Ceil(hintShare * hintWindow.Seconds() / fakeSwitch))

// logPolicy makes the process's policy automatic, and returns it with its log.
func logPolicy(t *testing.T) (*Policy, *bytes.Buffer) {
	log := new(bytes.Buffer)
	p := NewPolicy(settings.Auto, slog.New(slog.NewTextHandler(log, nil)))
	SetProcessPolicy(p)
	t.Cleanup(func() { SetProcessPolicy(nil) })
	return p, log
}

func TestOnlyTheSwitchesOfOneWindowAddUp(t *testing.T) {
	var s sharing
	now := time.Hour
	for range 5 {
		now += hintWindow + 1
		if s.addSwitches(float64(manySwitches-2)*fakeSwitch, now) || s.addSwitches(fakeSwitch, now+hintWindow/2) {
			t.Fatalf("too few switches are worth a hint at %v", now)
		}
	}
	if !s.addSwitches(fakeSwitch, now+hintWindow) {
		t.Error("many switches in one window are not worth a hint")
	}
}

func TestASwitchIsToldFromALongKernel(t *testing.T) {
	const aSwitch = time.Duration(fakeSwitch * float64(time.Second))
	for index, peak := range []float64{1e12, 0} {
		d, _ := openFake(t, index, func(info *driver.Info) { info.PeakBandwidth = peak })
		for _, c := range []struct {
			took  time.Duration
			bytes int
			want  bool
		}{
			{aSwitch / 10, 8, false},
			{aSwitch, 8, true},
			{time.Millisecond, 1e9, false},
			{2 * time.Millisecond, 1e9, true},
		} {
			if d.TookASwitch(c.took, c.bytes) != c.want {
				t.Errorf("with a peak of %g, %+v gives the opposite", peak, c)
			}
		}
	}
}

func TestNothingTakesASwitchOnADeviceThatKnowsOfNone(t *testing.T) {
	d, _ := openFake(t, 0, func(info *driver.Info) { info.Switch = 0 })
	if d.TookASwitch(time.Second, 8) {
		t.Error("a slow kernel counts as a switch")
	}
}
