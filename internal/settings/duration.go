package settings

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// Duration is a Config field that holds a length of time, and the variable behind it.
type Duration struct {
	field, variable string
	standard        time.Duration
}

// The durations.
var (
	Heartbeat   = Duration{"Heartbeat", "GOMPI_HEARTBEAT", 30 * time.Second}
	Stall       = Duration{"Stall", "GOMPI_STALL", 30 * time.Second}
	InitTimeout = Duration{"InitTimeout", "GOMPI_INIT_TIMEOUT", 5 * time.Minute}
)

// Variable returns the name of the setting's environment variable.
func (d Duration) Variable() string { return d.variable }

// Resolve returns given, or where that is zero the variable, or else the default. The
// result is at least a millisecond: less is a number of seconds that lacks its unit.
func (d Duration) Resolve(given time.Duration) (time.Duration, error) {
	if given != 0 {
		if given < time.Millisecond {
			return 0, fmt.Errorf("%s is %v: want a millisecond or more", "Config."+d.field, given)
		}
		return given, nil
	}
	text := os.Getenv(d.variable)
	if strings.TrimSpace(text) == "" {
		return d.standard, nil
	}
	value, err := ParseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%s is %q: %w", d.variable, text, err)
	}
	return value, nil
}

// ParseDuration reads a time as Go writes it, or a number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	spelt := strings.ToLower(strings.ReplaceAll(strings.TrimSpace(text), " ", ""))
	if strings.Trim(spelt, "0123456789.") == "" {
		spelt += "s"
	}
	value, err := time.ParseDuration(spelt)
	if err != nil || value < time.Millisecond {
		return 0, errors.New("want a time of a millisecond or more, such as 500ms, 30s or 5m")
	}
	return value, nil
}
