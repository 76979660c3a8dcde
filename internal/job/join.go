package job

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/meter/tracing"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/link"
)

// Join returns once all ranks of the job have called it. The caller then registers the world with
// the control plane, and calls Start. parameters describes the values, beyond the code itself, that
// shape the caller's protocol. Join fails unless they are the same on all ranks.
func Join(ctx context.Context, cfg Config, platform Platform, parameters string) (*Job, error) {
	var j *Job
	unknown := findUnknownVariables(os.Environ())
	defer func() {
		// Variables are still pending only after a failure, which one of them may explain.
		if j != nil {
			unknown.warn(j.Logger, nil)
		} else {
			unknown.warn(platform.Logger("warn"), nil)
		}
	}()
	cfg, err := cfg.resolved()
	if err != nil {
		return nil, err
	}
	simd, err := fold.ParseLevel(cfg.SIMD)
	if err != nil {
		return nil, err
	}
	binding, err := cfg.binding()
	if err != nil {
		return nil, err
	}
	place, err := platform.Place(cfg.Engine)
	if err != nil {
		return nil, err
	}
	j = &Job{
		Config: cfg, Logger: platform.Logger(cfg.Log).With(slog.Int("rank", place.Rank)),
		platform: platform, initDeadline: time.Now().Add(cfg.InitTimeout),
	}
	j.Topology.Rank, j.Topology.Size = place.Rank, place.Size
	j.Logger.Info("detected the engine", "engine", place.Launcher, "ranks", place.Size)
	if place.Rank == 0 {
		unknown.warn(j.Logger, nil)
	}

	ctx, cancel := context.WithDeadline(ctx, j.initDeadline)
	defer cancel()
	j.session, err = launcher.Join(ctx, place, launcher.Options{
		SecretFile: cfg.SecretFile, RendezvousDir: cfg.RendezvousDir, Binding: binding, TLS: cfg.TLS,
		Stall: cfg.Stall, Logger: j.Logger,
	})
	if err != nil {
		return nil, startError(err)
	}
	j.network = newNetwork(place.Rank, binding, cfg, j.Logger)
	j.network.aborter = newAborter(j.network, place.Size)
	j.network.aborter.prepare = j.endTracingForAbort
	j.session.AbortPeers = j.network.aborter.send
	if err := j.wireUp(ctx, parameters, simd, unknown); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *Job) wireUp(ctx context.Context, parameters string, simd fold.Level, unknown *unknownVariables) (err error) {
	defer j.logIfLate()()
	n, mine := j.network, j.newPeerInfo()
	mine.Unknown = unknown.checksums
	if mine.Collects, err = j.openCollector(mine.Machine); err != nil {
		return err
	}
	var shared protocol // empty for a rank that has no peer to compare it with
	if j.Topology.Size > 1 {
		shared = builtInProtocol(parameters)
		if mine.Local, err = n.listenLoopback(); err != nil {
			return err
		}
	}
	server := j.listenForNeighbours(&mine)
	defer server.close()
	allgather := func(mine peerInfo) ([]peerInfo, error) { return exchange(ctx, j.session, mine) }
	if n.peers, err = shared.exchange(&mine, allgather); err != nil {
		return err
	}
	unknown.warn(j.Logger, n.peers[:j.Topology.Rank])
	if err := checkAgreement(n.peers); err != nil {
		return err
	}
	if n.peers[0].Collects || j.launcherCollects() {
		j.Tracer = tracing.New()
	}
	// Jobs that share a secret file must not take each other's ranks for their own.
	n.secret = j.session.Secret.Derive("the job " + n.peers[0].Salt)
	if n.spansMachines() {
		// Only now is it known that a port for other machines is needed.
		if mine.Local, mine.Addrs, err = n.listenExternal(j.platform); err != nil {
			return err
		}
		if n.peers, err = allgather(mine); err != nil {
			return err
		}
	}
	j.Topology.Crowded = crowded(n.peers, mine.Kernel)
	j.claimProcess(simd, placeOnMachine(n.peers, j.Topology.Rank))
	if err := j.findNeighbours(ctx, server); err != nil {
		return err
	}
	if j.Topology.Segment != nil {
		return nil // messaging was opened with the segment
	}
	return j.openMessaging()
}

// openMessaging opens the endpoint and the control plane.
func (j *Job) openMessaging() error {
	t := &j.Topology
	endpoint, err := p2p.Open(p2p.Config{
		Rank: t.Rank, Size: t.Size, Providers: j.Config.providers(), Neighbours: t, Segment: t.Segment, Logger: j.Logger,
		Access: func(i int) (link.Memory, link.Network) { return t.LinkMemory(i), j.network.forTransport(i) },
	})
	if err != nil {
		return err
	}
	j.Control = control.New(control.Config{
		Job: controlJob{j.network, j.session}, Topology: t, Endpoint: endpoint,
		Heartbeat: j.Config.Heartbeat, Stall: j.Config.Stall, Logger: j.Logger,
	})
	j.Endpoint, endpoint.Exporter = endpoint, j.Control
	endpoint.Imports.Logger, endpoint.Imports.InProcess = j.Logger, !j.platform.OwnsProcess()
	return nil
}

// Start begins to accept the connections of other ranks, measures the network, and ends start-up. If it
// fails, the caller still calls Close.
func (j *Job) Start(ctx context.Context) error {
	ctx, cancel := context.WithDeadline(ctx, j.initDeadline)
	defer cancel()
	if err := j.serveAndMeasure(ctx); err != nil {
		return err
	}
	if err := j.session.FinishStartup(ctx); err != nil {
		return err
	}
	j.startTracing(ctx)
	j.started = true
	j.Logger.Info("joined the job", "ranks", j.Topology.Size, "neighbours", len(j.Topology.Neighbours()),
		"crowded", j.Topology.Crowded, "simd", fold.Active().String())
	j.answerLauncher()
	return nil
}

// logIfLate logs which ranks start-up is waiting for, unless stop is called within the stall time.
func (j *Job) logIfLate() (stop func()) {
	logged := make(chan struct{})
	timer := time.AfterFunc(j.Config.Stall, func() {
		defer close(logged)
		if late := j.session.MissingRanks(); late != "" {
			j.Logger.Warn("Init is waiting for "+late+j.session.MissingRankHint(), "timeout", j.Config.InitTimeout)
		}
	})
	return func() {
		if !timer.Stop() {
			<-logged
		}
	}
}
