package settings

import (
	"strings"
	"testing"
	"time"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"": 30 * time.Second, "45": 45 * time.Second, "0.5": time.Second / 2, "2 M": 2 * time.Minute, "1h30m": 90 * time.Minute,
		"0": 0, "-1s": 0, "1us": 0, "soon": 0, ".": 0, "99999999999999": 0,
	} {
		t.Setenv(Stall.Variable(), text)
		if got, err := Stall.Resolve(0); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
		if got, err := Stall.Resolve(time.Second); got != time.Second || err != nil {
			t.Errorf("the field beside %q: got %v, %v", text, got, err)
		}
	}
	if _, err := Stall.Resolve(30); err == nil || !strings.Contains(err.Error(), "Config.Stall is 30ns") {
		t.Errorf("got %v", err)
	}
}
