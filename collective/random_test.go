package collective_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/job"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/ranktest"
	"github.com/gompirun/gompi/internal/settings"
)

func withSlab(bytes int) func(int, *job.Config) {
	return func(_ int, cfg *job.Config) { cfg.Slab = bytes }
}

// scaled shrinks an amount of work for the short suite.
func scaled(n int) int {
	if testing.Short() {
		return max(n/4, 1)
	}
	return n
}

func TestRandomProgramsOnTheHost(t *testing.T) {
	onEach(t, algorithms, func(t *testing.T, cfg comm.Config) {
		for ranks := 1; ranks <= 9; ranks++ {
			p := program{seed: uint64(ranks), steps: scaled(40), maxBytes: 8 << 10, places: hostPlaces}
			ranktest.Job{Ranks: ranks, Config: cfg, Adjust: withSlab(16 << ranks % 1000)}.Run(t, p.run)
		}
		for ranks := 2; ranks <= 3; ranks++ {
			ranktest.Run(t, ranks, cfg, program{seed: uint64(ranks), steps: scaled(40), maxBytes: 3 << 20, places: hostPlaces}.run)
		}
	})
}

func inner(c *comm.Comm) *communicator.Comm { return (*communicator.Comm)(c) }

func setOffload(c *comm.Comm, mode string) {
	inner(c).SetPolicy(offload.NewPolicy(mode, settings.Logger("warn")))
}

// onDevice returns a body that opens the device that pick names, runs body, and closes it.
func onDevice(open ranktest.Opener, pick func(rank int) int, body func(context.Context, *comm.Comm, *accel.Device) error) ranktest.Body {
	return func(ctx context.Context, c *comm.Comm) error {
		d, err := open(pick(c.Rank()))
		if err != nil {
			return err
		}
		return errors.Join(body(ctx, c, d), d.Close())
	}
}

func first(int) int { return 0 }

// underEachSetting runs p with either operator forced, with the model choosing, and with
// ranks that disagree.
func (p program) underEachSetting(ctx context.Context, c *comm.Comm, d *accel.Device) error {
	p.device = d
	modes := []string{"device", "host", "auto"}
	for _, mode := range append(modes, modes[c.Rank()%len(modes)]) {
		setOffload(c, mode)
		if err := p.run(ctx, c); err != nil {
			return fmt.Errorf("offload %s: %w", mode, err)
		}
	}
	return nil
}

func TestRandomProgramsOnDevices(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		onEach(t, transports, func(t *testing.T, cfg comm.Config) {
			t.Run("small slabs", func(t *testing.T) {
				p := program{seed: 1, steps: scaled(60), maxBytes: 32 << 10, places: allPlaces}
				ranktest.Job{Ranks: 3, Config: cfg, Adjust: withSlab(2048)}.Spawn(t, onDevice(open, first, p.underEachSetting))
			})
			t.Run("large", func(t *testing.T) {
				p := program{seed: 2, steps: scaled(32), maxBytes: 12 << 20, places: allPlaces}
				ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, onDevice(open, first, p.underEachSetting))
			})
		})
	})
}

func TestRandomProgramsOnSeveralDevices(t *testing.T) {
	for name, pick := range map[string]func(int) int{
		"within reach": func(rank int) int { return rank % 2 },
		"out of reach": func(rank int) int { return rank % 4 },
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, algorithms, func(t *testing.T, cfg comm.Config) {
				cfg.Offload = "device"
				ranktest.Job{Ranks: 5, Config: cfg, Adjust: withSlab(4096)}.Run(t, onDevice(emu.Open, pick, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
					return program{seed: 3, steps: scaled(24), maxBytes: 64 << 10, places: allPlaces, device: d}.run(ctx, c)
				}))
			})
		})
	}
}

func TestSomeRanksHaveNoDevice(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		cfg.Offload = "device"
		ranktest.Job{Ranks: 3, Config: cfg}.Spawn(t, func(ctx context.Context, c *comm.Comm) (err error) {
			p := program{seed: 4, steps: scaled(24), maxBytes: 256 << 10, places: []place{inSlice, inSlice}}
			if c.Rank() != 1 {
				p.places[0] = inDevice
				if p.device, err = emu.Open(0); err != nil {
					return err
				}
			}
			return p.run(ctx, c)
		})
	})
}
