package offload

import (
	"bytes"
	"log/slog"
	"math"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
)

// manySwitches is the least number in one window that is worth a hint.
var manySwitches = int(math.Ceil(hintShare * hintWindow.Seconds() / costmodel.ContextSwitch))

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
		if s.addSwitches(manySwitches-2, now) || s.addSwitches(1, now+hintWindow/2) {
			t.Fatalf("too few switches are worth a hint at %v", now)
		}
	}
	if !s.addSwitches(1, now+hintWindow) {
		t.Error("many switches in one window are not worth a hint")
	}
}

func TestASwitchIsToldFromALongKernel(t *testing.T) {
	const aSwitch = time.Duration(costmodel.ContextSwitch * float64(time.Second))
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
