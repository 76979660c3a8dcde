package ranktest

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"os"
	"slices"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
)

// Rank is the configuration of one rank, and the surroundings that it is made to see. A zero field
// changes nothing.
type Rank struct {
	comm.Config
	// Identity is the rank's place at the test's hub. If it is zero, the place comes from Env.
	Identity bootstrap.Identity
	Env      bootstrap.Env
	Logger   *slog.Logger

	// Only ranks with the same Host count as being on one host. Ranks that differ in Machine also
	// reach each other in the way that ranks on different machines do.
	Host, Machine string
	// WrongAddrs are advertised to other machines ahead of the rank's real addresses.
	WrongAddrs []netip.AddrPort
	// SegmentErr is what getting shared memory fails with.
	SegmentErr error
	// Slab makes collectives work on about this many bytes at a time.
	Slab int
}

func (r Rank) sizes() communicator.Sizes {
	if r.Slab == 0 {
		return communicator.DefaultSizes()
	}
	return smallSizes(r.Slab)
}

// smallSizes returns sizes with which operands of a few slabs take the paths of large ones.
func smallSizes(slab int) communicator.Sizes {
	s := communicator.DefaultSizes()
	b := &s.Board
	s.MaxSlab, b.Round, b.CrowdedRound = slab, min(b.Round, slab), min(b.CrowdedRound, slab)
	b.Chunk, b.DeviceChunk = 4*slab, 4*slab
	b.ZeroCopyFrom, b.PairZeroCopyFrom, b.BlockZeroCopyFrom = 1, 1, 1
	return s
}

// platform wraps the real platform to give a rank its surroundings.
type platform struct {
	job.Platform
	rank    Rank
	network topology.Network
}

// FixedNetwork keeps the choice of algorithms from depending on the load of the machine.
func (p platform) FixedNetwork() (topology.Network, bool) {
	return cmp.Or(p.network, topology.Loopback), true
}

func (p platform) Place(engine string) (launcher.Place, error) {
	if p.rank.Identity.Size != 0 {
		return launcher.Place{Launcher: settings.Gompirun, Identity: p.rank.Identity}, nil
	}
	return launcher.Detect(engine, p.rank.Env)
}

func (p platform) Logger(level string) *slog.Logger {
	if p.rank.Logger != nil {
		return p.rank.Logger
	}
	return p.Platform.Logger(level)
}

func (p platform) Location() job.Location {
	l := p.Platform.Location()
	l.Kernel += p.rank.Machine
	l.Machine += p.rank.Machine
	l.Host = l.Machine + " " + p.rank.Host
	return l
}

func (p platform) ListenExternal(b netauth.Binding) (*netauth.Listener, error) {
	l, err := p.Platform.ListenExternal(b)
	if err == nil {
		l.Addrs = slices.Concat(p.rank.WrongAddrs, l.Addrs)
	}
	return l, err
}

func (p platform) CreateSegment(locals int) (*os.File, error) {
	if p.rank.SegmentErr != nil {
		return nil, p.rank.SegmentErr
	}
	return p.Platform.CreateSegment(locals)
}

func (p platform) FetchSegment(ctx context.Context, addr string, secret netauth.Secret, hello netauth.Hello) (*os.File, error) {
	if p.rank.SegmentErr != nil {
		return nil, p.rank.SegmentErr
	}
	return p.Platform.FetchSegment(ctx, addr, secret, hello)
}
