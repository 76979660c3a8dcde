package job

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
)

// Platform is all that wire-up takes from its process and its machine.
type Platform interface {
	// Place finds the rank's place in its job, for a value of settings.Engine.
	Place(engine string) (launcher.Place, error)
	// OwnsProcess reports whether the rank is its whole process, and not one of its goroutines.
	OwnsProcess() bool
	// Exit ends a rank that has aborted its job, and does not return.
	Exit(status int)
	// Logger returns the log for a value of settings.Log.
	Logger(level string) *slog.Logger
	// Location says where the rank runs.
	Location() Location
	// ListenExternal opens a port that other machines can reach.
	ListenExternal(b netauth.Binding) (*netauth.Listener, error)
	// CreateSegment makes the shared memory for this many ranks of a host.
	CreateSegment(locals int) (*os.File, error)
	// FetchSegment gets the shared memory from the rank that has made it.
	FetchSegment(ctx context.Context, addr string, secret netauth.Secret, hello netauth.Hello) (*os.File, error)
	// FixedNetwork returns the figures to use in place of measured ones, if there are any. It must give the same
	// answer on all ranks.
	FixedNetwork() (n topology.Network, ok bool)
}

// Location is where a rank runs.
type Location struct {
	Name    string // the host name, for messages
	Kernel  string `json:",omitempty"` // equal for ranks that compete for cores, such as those in containers
	Machine string // equal for those of them that share a loopback interface
	Host    string // equal for ranks that try to be neighbours
}

// OS returns the Platform of this process.
func OS() Platform { return operatingSystem{} }

type operatingSystem struct{}

func (operatingSystem) Place(engine string) (launcher.Place, error) {
	return launcher.Detect(engine, os.Getenv)
}

func (operatingSystem) OwnsProcess() bool { return true }

func (operatingSystem) Exit(status int) { os.Exit(status) }

func (operatingSystem) Logger(level string) *slog.Logger { return settings.Logger(level) }

func (operatingSystem) Location() Location {
	name, _ := os.Hostname() // ranks without a name count as one host
	machine := cmp.Or(shmem.Locality(), name)
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	return Location{Name: name, Kernel: cmp.Or(strings.TrimSpace(string(boot)), machine), Machine: machine, Host: machine}
}

func (operatingSystem) ListenExternal(b netauth.Binding) (*netauth.Listener, error) {
	return b.ListenExternal()
}

func (operatingSystem) CreateSegment(locals int) (*os.File, error) { return shmem.Create(locals) }

func (operatingSystem) FetchSegment(ctx context.Context, addr string, secret netauth.Secret, hello netauth.Hello) (*os.File, error) {
	return shmem.Fetch(ctx, addr, secret, hello)
}

func (operatingSystem) FixedNetwork() (topology.Network, bool) { return topology.Network{}, false }
