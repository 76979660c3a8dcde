package backoff

import "os"

// cycles reads the time-stamp counter, without the fence that the system's clock pays for.
func cycles() int64

// cyclesKeepTime takes Linux's word: it keeps time by the counter only while that runs at one
// rate and agrees between cores.
func cyclesKeepTime() bool {
	source, err := os.ReadFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
	return err == nil && string(source) == "tsc\n"
}
