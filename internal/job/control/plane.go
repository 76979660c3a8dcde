// Package control is the control plane of a rank. It detects failures, reports stalls, recalls
// device memory, and lets the survivors of a communicator agree on who they are.
//
// Its messages travel on connections of their own, which goroutines serve, so a rank answers
// whatever its program is doing. A rank connects only to the peers that it waits for, to its neighbours,
// and to the O(log P) ranks that package overlay joins it to. Whatever concerns more ranks is a notice or
// a survey, which those pass on.
//
// Methods may run concurrently unless they say otherwise. Nothing here keeps a caller's buffer.
package control

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/job/topology"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// CloseWait bounds each of the waits for other ranks while a communicator or a job closes.
const CloseWait = 2 * time.Second

// Job is what the control plane needs from the job's wire-up.
type Job interface {
	// DialControl returns a connection that the peer passes to its Plane's Serve.
	DialControl(ctx context.Context, peer int) (net.Conn, error)
	// HostName returns the name of a rank's host, for messages.
	HostName(rank int) string
	// IsStopped reports whether the process of a rank is known to be stopped.
	IsStopped(rank int) bool
	// Blame tells the launcher that this rank may fail because the given one is gone.
	Blame(rank int)
}

// Config is what a Plane is made from.
type Config struct {
	Job       Job
	Topology  *topology.Topology
	Endpoint  *p2p.Endpoint
	Heartbeat time.Duration
	Stall     time.Duration
	Logger    *slog.Logger
}

// Plane is the control plane of one rank.
type Plane struct {
	// Recorder is the rank's flight recorder, from which the plane takes its history for reports.
	Recorder history.Recorder

	cfg   Config
	rank  int
	tasks *guard.Tasks

	conns       sync.Map     // from connKey to *conn
	undelivered atomic.Int32 // deliveries that Drain waits for
	heartbeats  heartbeats
	exported    atomic.Bool // neighbours may have mapped device memory of this rank
	unmapped    sync.Map    // has the dead neighbours whose device memory has been unmapped
	departures  sync.Map    // from a rank to the *sync.Once under which its witnesses are asked

	monitor  monitor
	registry registry
	waits    waits
	shrinks  shrinks
	relays   relays
}

// New returns the control plane of a rank.
func New(cfg Config) *Plane {
	p := newPlane(cfg)
	p.tasks.Go(p.runMonitor)
	return p
}

// newPlane returns a plane whose monitor does not run.
func newPlane(cfg Config) *Plane {
	p := &Plane{cfg: cfg, rank: cfg.Topology.Rank, tasks: guard.NewTasks()}
	p.registry.open = map[uint64]*Watchdog{}
	p.waits.all = map[*WaitState]*longWait{}
	p.shrinks.byContext = map[uint64]*shrinkState{}
	p.relays.running = map[relayKey]*relayed{}
	p.monitor.wake = make(chan struct{}, 1)
	return p
}

// Export names v to the neighbours, and reports whether the driver allows that. The memory is
// recalled from them before it is freed.
func (p *Plane) Export(v offload.View) (offload.Ref, bool) {
	if !p.exported.Load() {
		p.exported.Store(true)
	}
	return offload.Export(v, p)
}

// Recall returns once no neighbour will access an allocation of this rank again, and reports whether all
// have unmapped it.
func (p *Plane) Recall(id uint64) (unmapped bool) {
	replies := map[int]<-chan message{}
	for _, peer := range p.cfg.Topology.Neighbours() {
		if peer != p.rank {
			replies[peer] = p.startRequest(peer, message{kind: recall, number: id})
		}
	}
	unmapped = true
	for peer, reply := range replies {
		stall := time.AfterFunc(p.cfg.Stall, func() {
			p.cfg.Logger.Warn("freeing device memory waits for a neighbour to unmap it", "peer", peer, "stopped", p.cfg.Job.IsStopped(peer))
		})
		unmapped = (<-reply).number != stillMapped && unmapped
		stall.Stop()
	}
	return unmapped
}

// Drain recalls all device memory, and gives the messages that are on their way time to arrive.
func (p *Plane) Drain() {
	if p.exported.Load() {
		p.broadcast(p.cfg.Topology.Neighbours(), message{kind: recall, number: recallAll})
	}
	for deadline := time.Now().Add(CloseWait); p.undelivered.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(200 * time.Microsecond)
	}
}

// Close closes all connections, also those given to Serve, and waits for the plane's goroutines.
func (p *Plane) Close() {
	p.tasks.Close()
	p.closeConns()
}
