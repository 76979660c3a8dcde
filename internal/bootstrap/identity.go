// Package bootstrap lets the ranks of a job find each other. The launcher runs
// a Hub and gives each rank an Identity through the environment; a rank joins
// with it, and exchanges small records with all others through its Client.
// The hub also learns why a job ends, and passes that on as Events.
//
// Nothing here keeps a caller's buffer, and results belong to the caller.
// All methods may run concurrently, except that a Client takes one Allgather
// at a time.
package bootstrap

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/internal/auth"
)

// MaxSize is the largest number of ranks in a job.
const MaxSize = 1 << 16

const (
	envRank   = "GOMPI_RANK"
	envSize   = "GOMPI_SIZE"
	envAddr   = "GOMPI_ADDR"
	envSecret = "GOMPI_SECRET"
)

// Identity is what a process needs to take its place in a job.
type Identity struct {
	Rank, Size int
	Addr       string // the hub's host and port; empty for a process started alone
	Secret     auth.Secret
}

// FromEnv reads the identity that the launcher left in the environment. With
// none of its variables set, the process is a job of one rank with a secret of
// its own. An empty variable counts as unset.
func FromEnv() (Identity, error) {
	var set, unset []string
	for _, name := range []string{envRank, envSize, envAddr, envSecret} {
		if os.Getenv(name) == "" {
			unset = append(unset, name)
		} else {
			set = append(set, name)
		}
	}
	if len(set) == 0 {
		return Identity{Size: 1, Secret: auth.NewSecret()}, nil
	}
	if len(unset) > 0 {
		return Identity{}, fmt.Errorf("the environment has %s but lacks %s: start the program with gompirun, or unset them all to run it alone",
			strings.Join(set, ", "), strings.Join(unset, ", "))
	}
	size, err := intFromEnv(envSize, 1, MaxSize)
	if err != nil {
		return Identity{}, err
	}
	rank, err := intFromEnv(envRank, 0, size-1)
	if err != nil {
		return Identity{}, err
	}
	addr := os.Getenv(envAddr)
	if !isHostPort(addr) {
		return Identity{}, fmt.Errorf("%s=%q: want host:port", envAddr, addr)
	}
	secret, err := auth.ParseSecret(os.Getenv(envSecret))
	if err != nil {
		return Identity{}, fmt.Errorf("%s: %w", envSecret, err)
	}
	return Identity{Rank: rank, Size: size, Addr: addr, Secret: secret}, nil
}

// Environ returns the variables from which FromEnv reads id, secret included.
func (id Identity) Environ() []string {
	return []string{
		envRank + "=" + strconv.Itoa(id.Rank),
		envSize + "=" + strconv.Itoa(id.Size),
		envAddr + "=" + id.Addr,
		envSecret + "=" + id.Secret.Reveal(),
	}
}

func intFromEnv(name string, lo, hi int) (int, error) {
	text := os.Getenv(name)
	n, err := strconv.Atoi(text)
	if err != nil || n < lo || n > hi {
		return 0, fmt.Errorf("%s=%q: want a whole number from %d to %d", name, text, lo, hi)
	}
	return n, nil
}

func isHostPort(addr string) bool {
	host, port, err := net.SplitHostPort(addr)
	if err != nil || host == "" {
		return false
	}
	n, err := strconv.ParseUint(port, 10, 16)
	return err == nil && n > 0
}

// ExitStatus turns the code given to Abort into an exit status: its low eight
// bits, or 1 where those would read as success.
func ExitStatus(code int) int { return max(code&0xff, 1) }
