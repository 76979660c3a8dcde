// Package cpuinfo identifies the machine's processor. It holds no buffers, and is safe for
// concurrent use.
package cpuinfo

import (
	"bufio"
	"os"
	"runtime"
	"strings"
	"sync"
)

// CPU returns the processor's model, as exactly as the system tells it.
var CPU = sync.OnceValue(func() string {
	fields := firstProcessor()
	name := fields["model name"]
	if name == "" {
		name = runtime.GOARCH
	}
	// Virtual machines give many different processors one name.
	for _, key := range []string{"cpu family", "model", "CPU implementer", "CPU part"} {
		if value := fields[key]; value != "" {
			name += ", " + strings.ToLower(strings.TrimPrefix(key, "cpu ")) + " " + value
		}
	}
	return name
})

func firstProcessor() map[string]string {
	fields := map[string]string{}
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return fields
	}
	defer f.Close()
	for lines := bufio.NewScanner(f); lines.Scan() && lines.Text() != ""; {
		key, value, _ := strings.Cut(lines.Text(), ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	return fields
}
