package launch

import (
	"context"
	"fmt"
	"net"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/meter"
)

// MaxScrapers is the most connections that an Exporter may hold, so that they cannot take
// the descriptors that ranks need.
const MaxScrapers = 16

// An Exporter serves a job's metrics on l for as long as the process lasts, and calls read for each
// scrape. The executable supplies it, so that one that serves no metrics need not link an HTTP
// server.
type Exporter func(l net.Listener, read func(context.Context) []RankReading)

// RankReading is what a scrape learns of one rank.
type RankReading struct {
	Host    string
	Reading *meter.Reading // nil unless the rank is between Init and Close, and answers
}

// serveMetrics starts the exporter if the job has a MetricsAddr. It must run before any rank
// starts.
func (s *supervisor) serveMetrics(export Exporter) error {
	if s.job.MetricsAddr == "" {
		return nil
	}
	l, err := net.Listen("tcp", s.job.MetricsAddr)
	if err != nil {
		return fmt.Errorf("cannot serve metrics: %w", err)
	}
	if _, port, _ := net.SplitHostPort(s.job.MetricsAddr); port == "0" {
		s.output.printAsync(fmt.Sprintf("metrics are at http://%v/metrics", l.Addr()))
	}
	s.hub.WantMetrics()
	go export(l, s.readMetrics)
	return nil
}

// readMetrics may run on any goroutine: it uses nothing that the supervisor changes.
func (s *supervisor) readMetrics(ctx context.Context) []RankReading {
	answers, all := queryRanks(ctx, s.hub, bootstrap.Metrics), make([]RankReading, s.job.Ranks)
	for _, h := range s.job.Hosts {
		for _, rank := range h.Ranks {
			all[rank].Host = h.Name
			if answers[rank].State == bootstrap.Answered {
				all[rank].Reading, _ = meter.Decode(answers[rank].Body) // a malformed one counts as none
			}
		}
	}
	return all
}
