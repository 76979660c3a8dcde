package settings

import (
	"strings"
	"testing"
)

func TestCounts(t *testing.T) {
	const bad = -1
	for text, want := range map[string]int{"": 0, " Auto": 0, "1": 1, " 32 ": 32, "0": bad, "-2": bad, "33": bad, "1.5": bad, "many": bad} {
		t.Setenv(TCPSockets.variable, text)
		got, err := TCPSockets.Resolve(0, 32)
		if want == bad && (err == nil || !strings.Contains(err.Error(), "GOMPI_TCP_SOCKETS is")) || want != bad && (got != want || err != nil) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
		if got, err := TCPSockets.Resolve(3, 32); got != 3 || err != nil {
			t.Errorf("the option beside %q: got %d, %v", text, got, err)
		}
	}
	for _, given := range []int{-1, 33} {
		if _, err := TCPSockets.Resolve(given, 32); err == nil || !strings.Contains(err.Error(), "tcp.Options.Sockets is") {
			t.Errorf("%d gave the error %v", given, err)
		}
	}
}
