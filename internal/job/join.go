package job

import (
	"context"
	"errors"
	"log/slog"

	"github.com/gompirun/gompi/internal/auth"
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/pace"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/transport/tcp"
)

// startup is what a rank keeps of joining.
type startup struct {
	hub   *bootstrap.Client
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
	if cfg.Logger == nil {
		cfg.Logger = settings.Logger(cfg.Log)
	}
	cfg.Logger = cfg.Logger.With(slog.Int("rank", cfg.Identity.Rank))
	j := &Job{Config: cfg}
	if j.hub, err = bootstrap.Join(ctx, cfg.Identity); err != nil {
		return nil, startError(err)
	}
	j.prepare()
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
