// Package job connects a rank to the others of its job: start-up, shared memory, links
// made on demand, and telling each other of failures.
//
// A Job's methods may run concurrently. It keeps no caller's buffer.
package job

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/auth"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/match"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/pace"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/transport/tcp"
)

// closeWait bounds each of the waits for other ranks in Close.
const closeWait = 2 * time.Second

// Job is one rank's place in a job. Its exported fields do not change after Join.
type Job struct {
	Config
	Endpoint *match.Endpoint
	Imports  offload.Imports // neighbours' device memory
	Crowded  bool            // this machine has more ranks than cores
	World    *Group

	hub      *bootstrap.Client
	cards    []card
	listener net.Listener
	neighbourhood
	links   links
	control control

	ctx     context.Context // ends with the job
	cancel  context.CancelFunc
	mu      sync.Mutex // orders starting goroutines with the end of ctx
	running sync.WaitGroup
}

// Join returns once all ranks of the job have called it.
func Join(ctx context.Context, cfg Config) (*Job, error) {
	var err error
	if cfg.Settings, err = cfg.resolved(); err != nil {
		return nil, err
	}
	if err := fold.SetLevel(cfg.SIMD); err != nil {
		return nil, err
	}
	if cfg.Logger == nil {
		cfg.Logger = settings.Logger(cfg.Log)
	}
	cfg.Logger = cfg.Logger.With(slog.Int("rank", cfg.Identity.Rank))
	j := &Job{Config: cfg}
	if j.hub, err = bootstrap.Join(ctx, cfg.Identity); err != nil {
		return nil, startError(err)
	}
	j.ctx, j.cancel = context.WithCancel(context.Background())
	j.Endpoint = match.New(cfg.Identity.Size, j.connect)
	if err := j.meet(ctx); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	return j, nil
}

func (j *Job) meet(ctx context.Context) (err error) {
	id, addr := j.Identity, ""
	if id.Size > 1 {
		if j.listener, err = tcp.Listen(); err != nil {
			return err
		}
		addr = j.listener.Addr().String()
	}
	mine := newCard(j.Config, addr)
	door := j.openDoor(&mine)
	defer door.close()
	if j.cards, err = exchange(ctx, j.hub, mine); err != nil {
		return err
	}
	if err := checkAgreement(j.cards); err != nil {
		return err
	}
	j.Crowded = crowded(j.cards, mine.Machine)
	pace.SetCrowded(j.Crowded)
	if err := j.findNeighbours(ctx, door); err != nil {
		return err
	}
	if j.World, err = j.newWorld(); err != nil {
		return err
	}
	if j.listener != nil {
		j.running.Go(func() { auth.Serve(j.listener, id.Secret, int32(id.Rank), j.accept) })
	}
	j.Logger.Info("joined the job", "ranks", id.Size, "neighbours", len(j.neighbours), "crowded", j.Crowded, "simd", fold.Active().String())
	return nil
}

// The purposes of a connection.
const (
	forData uint8 = iota + 1
	forControl
	forSegment
)

func (j *Job) hello(peer int, purpose uint8) auth.Hello {
	return auth.Hello{From: int32(j.Identity.Rank), To: int32(peer), Purpose: purpose}
}

func (j *Job) dial(ctx context.Context, peer int, purpose uint8) (net.Conn, error) {
	return tcp.Dial(ctx, j.cards[peer].Addr, j.Identity.Secret, j.hello(peer, purpose))
}

func (j *Job) accept(c net.Conn, h auth.Hello) {
	peer := int(h.From)
	started := peer >= 0 && peer < j.Identity.Size && j.spawn(func() {
		defer c.Close()
		switch h.Purpose {
		case forData:
			j.offered(peer, c)
		case forControl:
			j.obey(peer, c)
		}
	})
	if !started {
		c.Close()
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

// Close leaves the job. It is called once, when no collective is running.
func (j *Job) Close() error {
	j.Imports.Close()
	j.farewell()
	var errs []error
	if j.World != nil {
		errs = append(errs, j.World.Close())
	}
	j.mu.Lock()
	j.cancel()
	j.mu.Unlock()
	if j.listener != nil {
		errs = append(errs, j.listener.Close())
	}
	j.running.Wait()
	errs = append(errs, j.Endpoint.Close(time.Now().Add(closeWait)), j.hub.Close())
	if j.Segment != nil {
		errs = append(errs, j.Segment.Close())
	}
	return errors.Join(errs...)
}
