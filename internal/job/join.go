package job

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// startup is what a rank keeps of joining.
type startup struct {
	hub   *launcher.Session
	cards []card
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
	place, err := cfg.place()
	if err != nil {
		return nil, err
	}
	if cfg.Logger == nil {
		cfg.Logger = settings.Logger(cfg.Log)
	}
	cfg.Identity, cfg.Logger = place.Identity, cfg.Logger.With(slog.Int("rank", place.Rank))
	cfg.Logger.Info("detected the engine", "engine", place.Engine, "ranks", place.Size)

	ctx, cancel := context.WithTimeout(ctx, cfg.InitTimeout)
	defer cancel()
	j := &Job{Config: cfg}
	if j.where, err = cfg.binding(); err != nil {
		return nil, err
	}
	j.hub, err = launcher.Join(ctx, place, launcher.Options{
		SecretFile: cfg.SecretFile, RendezvousDir: cfg.RendezvousDir, Binding: j.where, TLS: cfg.TLS,
		Stall: cfg.Stall, Logger: cfg.Logger,
	})
	if err != nil {
		return nil, startError(err)
	}
	j.hub.TellRanks = j.tellAbort
	j.prepare()
	if err := j.meet(ctx); err != nil {
		return nil, errors.Join(err, j.Close())
	}
	j.attend()
	return j, nil
}

func (cfg Config) place() (launcher.Place, error) {
	switch {
	case cfg.Identity.Size != 0:
		return launcher.Place{Engine: settings.Gompirun, Identity: cfg.Identity}, nil
	case cfg.Env != nil:
		return launcher.Detect(cfg.Engine, cfg.Env)
	}
	return launcher.Detect(cfg.Engine, os.Getenv)
}

func (j *Job) meet(ctx context.Context) (err error) {
	defer j.logIfLate()()
	mine := newCard(j.Config)
	if err := j.listenLocally(&mine); err != nil {
		return err
	}
	door := j.openDoor(&mine)
	defer door.close()
	if j.cards, err = exchange(ctx, j.hub, mine); err != nil {
		return err
	}
	if err := checkAgreement(j.cards); err != nil {
		return err
	}
	// Jobs that share a secret file must not take each other's ranks for their own.
	j.Identity.Secret = j.hub.Secret.Derive("the job " + j.cards[0].Salt)
	if err := j.listenBeyond(ctx, mine); err != nil {
		return err
	}
	j.Crowded = crowded(j.cards, mine.Machine)
	backoff.SetCrowded(j.Crowded)
	if err := j.findNeighbours(ctx, door); err != nil {
		return err
	}
	if j.World, err = j.newWorld(); err != nil {
		return err
	}
	j.startServing()
	if err := j.hub.Started(ctx); err != nil {
		return err
	}
	j.Logger.Info("joined the job", "ranks", j.Identity.Size, "neighbours", len(j.neighbours), "crowded", j.Crowded, "simd", fold.Active().String())
	return nil
}

// logIfLate logs whom start-up waits for, if that is not stopped within Stall.
func (j *Job) logIfLate() (stop func()) {
	logged := make(chan struct{})
	timer := time.AfterFunc(j.Stall, func() {
		defer close(logged)
		if late := j.hub.Late(); late != "" {
			j.Logger.Warn("Init is waiting for "+late+j.hub.Caveat(), "timeout", j.InitTimeout)
		}
	})
	return func() {
		if !timer.Stop() {
			<-logged
		}
	}
}
