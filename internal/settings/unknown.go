package settings

import (
	"slices"
	"strings"
)

const (
	prefix = "GOMPI_"
	// testPrefix starts the variables that only gompi's tests read. They need no entry in known.
	testPrefix = "GOMPI_TEST_"
)

// known lists every other variable with gompi's prefix that the project reads or sets. A test fails if
// a file of the module names one that is missing.
var known = []string{
	Transport.variable, Offload.variable, PeerAccess.variable, SIMD.variable, Algorithm.variable, Log.variable, Engine.variable,
	Interfaces.variable, Ports.variable, SecretFile.variable, RendezvousDir.variable, TLS.variable,
	Heartbeat.variable, Stall.variable, InitTimeout.variable, TCPSockets.variable,
	Trace.variable, TraceCalls.variable, Summary.variable,
	// A rank's place in its job.
	"GOMPI_RANK", "GOMPI_SIZE", "GOMPI_ADDR", "GOMPI_SECRET", "GOMPI_LOCAL_RANK", "GOMPI_REPORTS",
	// The emulated devices.
	"GOMPI_EMU_DEVICES", "GOMPI_EMU_LINKS", "GOMPI_EMU_QUEUES",
	// Tests.
	"GOMPI_PTXAS", "GOMPI_REQUIRE_GPU", "GOMPI_ACCELTEST_CHILD", "GOMPI_DRIVERTEST_CHILD",
}

// Unknown returns the sorted names of the variables that start with gompi's prefix, in any case, and
// that gompi does not read. environ is as from os.Environ. An empty variable counts as unset.
func Unknown(environ []string) []string {
	var names []string
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		ours := len(name) >= len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
		if ours && value != "" && !slices.Contains(known, name) && !strings.HasPrefix(name, testPrefix) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Nearest returns the known variable that is most like name, whatever its case. The measure is the share
// of the two names, without the prefix, that their longest common subsequence covers. Unlike the edit
// distance, that also finds a name from which a word is missing.
func Nearest(name string) string {
	given := strings.TrimPrefix(strings.ToUpper(name), prefix)
	nearest, best := "", -1.0
	for _, variable := range known {
		rest := strings.TrimPrefix(variable, prefix)
		if share := float64(commonSubsequence(given, rest)) / float64(len(given)+len(rest)); share > best {
			nearest, best = variable, share
		}
	}
	return nearest
}

// commonSubsequence returns the length of the longest common subsequence of a and b.
func commonSubsequence(a, b string) int {
	above, row := make([]int, len(b)+1), make([]int, len(b)+1)
	for i := range len(a) {
		above, row = row, above
		for j := range len(b) {
			row[j+1] = max(row[j], above[j+1])
			if a[i] == b[j] {
				row[j+1] = above[j] + 1
			}
		}
	}
	return row[len(b)]
}
