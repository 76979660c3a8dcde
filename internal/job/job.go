// Package job connects a rank to the others of its job: start-up, shared memory, links
// made on demand, and telling each other of failures.
//
// A Job's methods may run concurrently. It keeps no caller's buffer.
package job

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// closeWait bounds each of the waits for other ranks in Close.
const closeWait = 2 * time.Second

// Job is one rank's place in a job. Its exported fields do not change after Join.
type Job struct {
	Config
	Endpoint *match.Endpoint
	Office   *p2p.Office
	Crowded  bool // this machine has more ranks than cores
	World    *Group
	Meter    meter.Meter

	startup
	network
	neighbourhood
	links   links
	control control
	groups  groups
	waits   waits
	shrinks shrinks
	failed  atomic.Bool // one of its groups has broken

	ctx     context.Context // ends with the job
	cancel  context.CancelFunc
	mu      sync.Mutex // orders starting goroutines with the end of ctx
	running sync.WaitGroup
}

// prepare readies what must exist before any other rank can reach this one.
func (j *Job) prepare() {
	j.ctx, j.cancel = context.WithCancel(context.Background())
	j.Endpoint = match.New(j.Identity.Size, dialer{j})
	j.Office = p2p.NewOffice(j.Identity.Rank, j.Endpoint, j)
	j.groups.open, j.waits.all, j.shrinks.byContext = map[uint64]*Group{}, map[*Vigil]wait{}, map[uint64]*shrinking{}
}

// serve takes over a connection that a peer has made.
func (j *Job) serve(peer int, purpose uint8, c net.Conn) {
	switch purpose {
	case forData:
		j.offered(peer, c)
	case forControl:
		j.obey(peer, c)
	}
}

// spawn runs f on a goroutine that Close waits for, unless the job has ended.
func (j *Job) spawn(f func()) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() != nil {
		return false
	}
	j.running.Go(f)
	return true
}

// Abort ends this process, and has the launcher end all others.
func (j *Job) Abort(code int) {
	j.hub.Abort(code)
	os.Exit(bootstrap.ExitStatus(code))
}

// closeLinks gives what has been sent as long to get across as a host may be silent. After a
// failure it may never, and nobody needs to hear that.
func (j *Job) closeLinks() error {
	if j.failed.Load() {
		_ = j.Endpoint.Close(time.Now().Add(closeWait))
		return nil
	}
	return j.Endpoint.Close(time.Now().Add(max(j.Heartbeat, closeWait)))
}

// Close leaves the job. It is called once, when no group but the world is open.
func (j *Job) Close() error {
	var errs []error
	if j.World != nil && !j.World.Closing() {
		errs = append(errs, j.World.Close())
	}
	j.Office.Close()
	j.Office.Imports.Close()
	j.farewell()
	j.mu.Lock()
	j.cancel()
	j.mu.Unlock()
	errs = append(errs, j.stopListening())
	j.running.Wait()
	errs = append(errs, j.closeLinks(), j.hub.Close())
	if j.Segment != nil {
		errs = append(errs, j.Segment.Close())
	}
	return errors.Join(errs...)
}
