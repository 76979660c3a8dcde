package settings

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Count is an option that holds a positive number, or 0 to leave the choice to gompi, and the variable behind it.
type Count struct{ option, variable string }

// TCPSockets is the number of sockets over which a rank sends a large transfer to a peer.
var TCPSockets = Count{"tcp.Options.Sockets", "GOMPI_TCP_SOCKETS"}

// TraceCalls is the most calls that a trace holds. It has no option.
var TraceCalls = Count{variable: "GOMPI_TRACE_CALLS"}

// Resolve returns given, or where that is zero the variable. It returns 0 if that is auto or is not set.
func (c Count) Resolve(given, most int) (int, error) {
	if given < 0 || given > most {
		return 0, fmt.Errorf("%s is %d: want a number from 1 to %d, or 0 for the default", c.option, given, most)
	}
	text := os.Getenv(c.variable)
	word := strings.ToLower(strings.TrimSpace(text))
	if given != 0 || word == "" || word == Auto {
		return given, nil
	}
	n, err := strconv.Atoi(word)
	if err != nil || n < 1 || n > most {
		return 0, fmt.Errorf("%s is %q: want auto or a number from 1 to %d", c.variable, text, most)
	}
	return n, nil
}
