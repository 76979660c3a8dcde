// Package bootstrap lets the ranks of a job find each other through the hub, a start-up server.
// gompirun runs the Hub and gives each rank an Identity through the environment. A rank joins with
// that identity and gets a Client, whose Allgather exchanges one small record with all other ranks;
// each such exchange is a round. The hub also learns why a job ends, and passes that on as Events.
// Under other launchers rank 0 runs the hub, during start-up only.
//
// Limits are checked before anything is allocated: a record has at most 4 KiB, and a
// message from the hub at most one record per rank.
//
// Nothing here keeps a caller's buffer, and results belong to the caller.
// All methods may run concurrently, except that a Client takes one Allgather
// at a time.
package bootstrap

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/gompirun/gompi/internal/netauth"
)

// MaxSize is the largest number of ranks in a job.
const MaxSize = 1 << 16

// The variables that hold an Identity.
const (
	EnvRank   = "GOMPI_RANK"
	EnvSize   = "GOMPI_SIZE"
	EnvAddr   = "GOMPI_ADDR"
	EnvSecret = "GOMPI_SECRET"
)

// Identity is what a process needs to take its place in a job.
type Identity struct {
	Rank, Size int
	Addr       string // the hub's host and port; empty for a process started alone
	Secret     netauth.Secret
}

// Env looks a variable up, as os.Getenv does. An empty variable counts as unset.
type Env func(name string) string

// FromEnv reads the identity from the environment of this process. See Env.Identity.
func FromEnv() (Identity, error) { return Env(os.Getenv).Identity() }

// Identity reads the identity that the launcher left in the environment. With
// none of its variables set, the process is a job of one rank with a secret of
// its own.
func (env Env) Identity() (Identity, error) {
	var set, unset []string
	for _, name := range []string{EnvRank, EnvSize, EnvAddr, EnvSecret} {
		if env(name) == "" {
			unset = append(unset, name)
		} else {
			set = append(set, name)
		}
	}
	if len(set) == 0 {
		return Identity{Size: 1, Secret: netauth.NewSecret()}, nil
	}
	if len(unset) > 0 {
		return Identity{}, fmt.Errorf("the environment has %s but lacks %s: start the program with gompirun, or unset them all to run it alone",
			strings.Join(set, ", "), strings.Join(unset, ", "))
	}
	rank, size, err := env.RankAndSize(EnvRank, EnvSize)
	if err != nil {
		return Identity{}, err
	}
	addr, err := env.Address(EnvAddr)
	if err != nil {
		return Identity{}, err
	}
	secret, err := netauth.ParseSecret(env(EnvSecret))
	if err != nil {
		return Identity{}, fmt.Errorf("%s: %w", EnvSecret, err)
	}
	return Identity{Rank: rank, Size: size, Addr: addr, Secret: secret}, nil
}

// Environ returns the variables from which FromEnv reads id, secret included.
func (id Identity) Environ() []string {
	return []string{
		EnvRank + "=" + strconv.Itoa(id.Rank),
		EnvSize + "=" + strconv.Itoa(id.Size),
		EnvAddr + "=" + id.Addr,
		EnvSecret + "=" + id.Secret.Reveal(),
	}
}

// RankAndSize reads a rank and the size of its job from the variables with these names.
func (env Env) RankAndSize(rankName, sizeName string) (rank, size int, err error) {
	if size, err = env.Number(sizeName, 1, MaxSize); err == nil {
		rank, err = env.Number(rankName, 0, size-1)
	}
	return rank, size, err
}

// Address reads a variable that holds host:port.
func (env Env) Address(name string) (string, error) {
	addr := env(name)
	if _, _, ok := netauth.SplitAddress(addr); !ok {
		return "", fmt.Errorf("%s=%q: want host:port", name, addr)
	}
	return addr, nil
}

// Number reads a variable that holds a whole number from lo to hi.
func (env Env) Number(name string, lo, hi int) (int, error) {
	text := env(name)
	n, err := strconv.Atoi(text)
	if err != nil || n < lo || n > hi {
		return 0, fmt.Errorf("%s=%q: want a whole number from %d to %d", name, text, lo, hi)
	}
	return n, nil
}

// ExitStatus turns the code given to Abort into an exit status: its low eight
// bits, or 1 where those would read as success.
func ExitStatus(code int) int { return max(code&0xff, 1) }
