package commtest

import (
	"io"
	"log/slog"

	"github.com/gompirun/gompi/internal/inprocess"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/settings"
)

func (r *run) hostOf(rank int) string {
	if len(r.hosts) == 0 {
		return "localhost"
	}
	return r.hosts[rank]
}

func (r *run) place(rank int, s *inprocess.Setup) {
	s.Platform = platform{s.Platform, r.hostOf(rank), r.t.Output()}
}

// platform puts a rank on a host of the test's, and its log in the test's output.
type platform struct {
	job.Platform
	host string
	log  io.Writer
}

func (p platform) Location() job.Location {
	l := p.Platform.Location()
	l.Name, l.Host = p.host, l.Machine+" "+p.host
	return l
}

func (p platform) Logger(level string) *slog.Logger { return settings.LoggerTo(p.log, level) }

// FixedNetwork saves measuring loopback, and keeps the choice of algorithms from depending on the load of the machine.
func (platform) FixedNetwork() (topology.Network, bool) { return topology.Loopback, true }
