package collective_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/internal/test/seed"
)

func withSlab(bytes int) func(int, *ranktest.Rank) {
	return func(_ int, cfg *ranktest.Rank) { cfg.Slab = bytes }
}

// scaled shrinks an amount of work for the short suite.
func scaled(n int) int {
	if testing.Short() {
		return max(n/4, 1)
	}
	return n
}

// twoSeeds is a program that draws half of its steps from its own seed, which is the same in
// every run of the test, and the rest from a fresh one.
type twoSeeds struct {
	program
	fresh uint64
}

func (p program) withFreshSeed(t *testing.T) twoSeeds {
	t.Helper()
	return twoSeeds{p, seed.Fresh(t)<<8 + p.seed}
}

func (p twoSeeds) run(ctx context.Context, c *comm.Comm) error {
	first, second := p.program, p.program
	first.steps = p.steps / 2
	second.seed, second.steps = p.fresh, p.steps-first.steps
	if err := first.run(ctx, c); err != nil {
		return err
	}
	return second.run(ctx, c)
}

func TestRandomProgramsOnTheHost(t *testing.T) {
	onEach(t, algorithms, func(t *testing.T, cfg comm.Config) {
		for ranks := 1; ranks <= 9; ranks++ {
			p := program{seed: uint64(ranks), steps: scaled(40), maxBytes: 8 << 10, places: ranktest.HostPlaces}.withFreshSeed(t)
			ranktest.Job{Ranks: ranks, Config: cfg, Adjust: withSlab(16 << ranks % 1000)}.Run(t, p.run)
		}
		for ranks := 2; ranks <= 3; ranks++ {
			ranktest.Run(t, ranks, cfg, program{seed: uint64(ranks), steps: scaled(40), maxBytes: 3 << 20, places: ranktest.HostPlaces}.withFreshSeed(t).run)
		}
	})
}

// Every algorithm runs on ranks that are placed in blocks, in turn, unevenly and at random.
func TestRandomProgramsAcrossHosts(t *testing.T) {
	needSharedMemory(t)
	for _, algorithm := range []string{"auto", "doubling", "halving", "direct", "hierarchical"} {
		t.Run(algorithm, func(t *testing.T) {
			for i, hosts := range []string{"abb", "aabb", "ababab", "aaaabbc", "aaabbbbb", "abccccaabbb"} {
				p := program{seed: uint64(i), steps: scaled(48), maxBytes: 16 << 10, places: ranktest.HostPlaces}.withFreshSeed(t)
				ranktest.Job{Ranks: len(hosts), Config: comm.Config{Algorithm: algorithm}, Adjust: placed(hosts, 64<<i)}.Run(t, p.run)
			}
		})
	}
}

// placed puts each rank on the host that its letter names.
func placed(hosts string, slab int) func(int, *ranktest.Rank) {
	return func(rank int, cfg *ranktest.Rank) { cfg.Host, cfg.Slab = hosts[rank:rank+1], slab }
}

func inner(c *comm.Comm) *communicator.Comm { return opaque.Unwrap(c) }

func setOffload(c *comm.Comm, mode string) {
	inner(c).SetPolicy(offload.NewPolicy(mode, settings.Logger("warn")))
}

// underEachSetting runs p with either operator forced, with the model choosing, and with
// ranks that disagree.
func (p twoSeeds) underEachSetting(ctx context.Context, c *comm.Comm, d *accel.Device) error {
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
				p := program{seed: 1, steps: scaled(60), maxBytes: 32 << 10, places: ranktest.AllPlaces}.withFreshSeed(t)
				ranktest.Job{Ranks: 3, Config: cfg, Adjust: withSlab(2048)}.Spawn(t, ranktest.OnDevice(open, ranktest.First, p.underEachSetting))
			})
			t.Run("large", func(t *testing.T) {
				p := program{seed: 2, steps: scaled(32), maxBytes: 12 << 20, places: ranktest.AllPlaces}.withFreshSeed(t)
				ranktest.Job{Ranks: 2, Config: cfg}.Spawn(t, ranktest.OnDevice(open, ranktest.First, p.underEachSetting))
			})
		})
	})
}

// With every operand on a device, each collective takes the path with kernels.
func TestRandomProgramsInDeviceMemory(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		for _, c := range []struct{ ranks, maxBytes, slab int }{{3, 32 << 10, 1024}, {2, 4 << 20, 0}} {
			p := program{seed: 6, steps: scaled(48), maxBytes: c.maxBytes, places: ranktest.DevicePlaces}.withFreshSeed(t)
			job := ranktest.Job{Ranks: c.ranks, Adjust: withSlab(c.slab)}
			job.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
				p.device = d
				return p.run(ctx, c)
			}))
		}
	})
}

func TestRandomProgramsInTheMemoryOfSeveralDevices(t *testing.T) {
	needSharedMemory(t)
	for _, links := range []string{"all", "0-1,1-2", "none"} {
		t.Run(links, func(t *testing.T) {
			t.Setenv("GOMPI_EMU_LINKS", links)
			p := program{seed: 7, steps: scaled(48), maxBytes: 16 << 10, places: ranktest.DevicePlaces}.withFreshSeed(t)
			job := ranktest.Job{Ranks: 4, Config: comm.Config{Offload: "device"}, Adjust: withSlab(1024)}
			job.Run(t, ranktest.OnDevice(emu.Open, func(rank int) int { return rank % 3 }, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
				own := p
				own.device = d
				return own.run(ctx, c)
			}))
		})
	}
}

func TestRandomProgramsOnDevicesAcrossHosts(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		p := program{seed: 5, steps: scaled(32), maxBytes: 2 << 20, places: ranktest.AllPlaces}.withFreshSeed(t)
		job := ranktest.Job{Ranks: 4, Config: comm.Config{Algorithm: "hierarchical"}, Adjust: placed("aabb", 0)}
		job.Spawn(t, ranktest.OnDevice(open, ranktest.First, p.underEachSetting))
	})
}

// With every operand on a device, the leaders of each host's GPUs launch for all.
func TestRandomProgramsInDeviceMemoryAcrossHosts(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		for _, c := range []struct {
			hosts          string
			maxBytes, slab int
		}{{"aaabb", 32 << 10, 1024}, {"abab", 3 << 20, 0}} {
			p := program{seed: 8, steps: scaled(40), maxBytes: c.maxBytes, places: ranktest.DevicePlaces}.withFreshSeed(t)
			job := ranktest.Job{Ranks: len(c.hosts), Config: comm.Config{Offload: "device"}, Adjust: placed(c.hosts, c.slab)}
			job.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
				p.device = d
				return p.run(ctx, c)
			}))
		}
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
				p := program{seed: 3, steps: scaled(24), maxBytes: 64 << 10, places: ranktest.AllPlaces}.withFreshSeed(t)
				ranktest.Job{Ranks: 5, Config: cfg, Adjust: withSlab(4096)}.Run(t, ranktest.OnDevice(emu.Open, pick, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
					own := p
					own.device = d
					return own.run(ctx, c)
				}))
			})
		})
	}
}

func TestSomeRanksHaveNoDevice(t *testing.T) {
	onEach(t, transports, func(t *testing.T, cfg comm.Config) {
		cfg.Offload = "device"
		p := program{seed: 4, steps: scaled(24), maxBytes: 256 << 10, places: []ranktest.Place{ranktest.InSlice, ranktest.InSlice}}.withFreshSeed(t)
		ranktest.Job{Ranks: 3, Config: cfg}.Spawn(t, func(ctx context.Context, c *comm.Comm) (err error) {
			if c.Rank() != 1 {
				p.places[0] = ranktest.InDevice
				if p.device, err = emu.Open(0); err != nil {
					return err
				}
			}
			return p.run(ctx, c)
		})
	})
}
