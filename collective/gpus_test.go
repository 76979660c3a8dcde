package collective_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/reduce"
)

// A pattern is a collective, or a ring of messages, on two vectors that have a block for each rank. The root is 0.
type pattern struct {
	name string
	run  func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error
	// direct returns how many blocks a direct algorithm sends from one rank to another. Reductions and scans
	// fold one block of the vector on each rank.
	direct func(from, to, ranks int) int
}

func everyLink(blocks int) func(from, to, ranks int) int {
	return func(_, _, _ int) int { return blocks }
}
func fromRoot(from, _, _ int) int { return 1 - min(from, 1) }
func toRoot(_, to, _ int) int     { return 1 - min(to, 1) }

func oneBlock(c *comm.Comm, x accel.Buffer[byte]) accel.Buffer[byte] {
	return x.Slice(0, x.Len()/c.Size())
}

func evenCounts(c *comm.Comm, x accel.Buffer[byte]) []int {
	counts := make([]int, c.Size())
	for i := range counts {
		counts[i] = x.Len() / c.Size()
	}
	return counts
}

var patterns = []pattern{
	{"allreduce", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Allreduce(ctx, c, y, x, reduce.Sum)
	}, everyLink(2)},
	{"reduce", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Reduce(ctx, c, y, x, reduce.Sum, 0)
	}, func(from, to, ranks int) int { return 1 + toRoot(from, to, ranks) }},
	{"scan", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Scan(ctx, c, y, x, reduce.Sum)
	}, everyLink(2)},
	{"exscan in place", func(ctx context.Context, c *comm.Comm, x, _ accel.Buffer[byte]) error {
		return collective.Exscan(ctx, c, x, x, reduce.Sum)
	}, everyLink(2)},
	{"reducescatter", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.ReduceScatter(ctx, c, oneBlock(c, y), x, reduce.Sum)
	}, everyLink(1)},
	{"reducescatterv", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.ReduceScatterv(ctx, c, oneBlock(c, y), x, evenCounts(c, x), reduce.Sum)
	}, everyLink(1)},
	{"bcast", func(ctx context.Context, c *comm.Comm, x, _ accel.Buffer[byte]) error {
		return collective.Bcast(ctx, c, oneBlock(c, x), 0)
	}, fromRoot},
	{"gather", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Gather(ctx, c, y, oneBlock(c, x), 0)
	}, toRoot},
	{"gatherv", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Gatherv(ctx, c, y, oneBlock(c, x), evenCounts(c, x), 0)
	}, toRoot},
	{"scatter", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Scatter(ctx, c, oneBlock(c, y), x, 0)
	}, fromRoot},
	{"scatterv", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Scatterv(ctx, c, oneBlock(c, y), x, evenCounts(c, x), 0)
	}, fromRoot},
	{"allgather", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Allgather(ctx, c, y, oneBlock(c, x))
	}, everyLink(1)},
	{"allgatherv in place", func(ctx context.Context, c *comm.Comm, x, _ accel.Buffer[byte]) error {
		return collective.Allgatherv(ctx, c, x, x, evenCounts(c, x))
	}, everyLink(1)},
	{"alltoall", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Alltoall(ctx, c, y, x)
	}, everyLink(1)},
	{"alltoall in place", func(ctx context.Context, c *comm.Comm, x, _ accel.Buffer[byte]) error {
		return collective.Alltoall(ctx, c, x, x)
	}, everyLink(1)},
	{"alltoallv", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		return collective.Alltoallv(ctx, c, y, x, evenCounts(c, x), evenCounts(c, x))
	}, everyLink(1)},
	{"sendrecv", func(ctx context.Context, c *comm.Comm, x, y accel.Buffer[byte]) error {
		_, err := comm.Sendrecv(ctx, c, oneBlock(c, y), (c.Rank()+c.Size()-1)%c.Size(), 0, oneBlock(c, x), (c.Rank()+1)%c.Size(), 0)
		return err
	}, func(from, to, ranks int) int { return 1 - min((to-from-1+ranks)%ranks, 1) }},
}

const (
	maxGPUs      = 8
	patternBlock = 4096
)

// linkBytes holds bytes by the GPU that they came from, and the one that they went to.
type linkBytes [maxGPUs][maxGPUs]int64

func readLinks() (all linkBytes) {
	for from := range all {
		for to := range all {
			all[from][to] = emu.Traffic(from, to)
		}
	}
	return all
}

// usage is what one run of a pattern has moved: over each link, and from this rank's GPU to the host.
type usage struct {
	links  linkBytes
	toHost int64
	route  comm.Route
}

// eachPattern runs every pattern on fresh operands in a place, and passes what it has moved to check. The
// counts of the links are right if the ranks are goroutines.
func eachPattern(ctx context.Context, c *comm.Comm, d *accel.Device, place ranktest.Place, check func(pattern, usage) error) error {
	memory, contents := ranktest.Memory{Device: d}, make([]byte, c.Size()*patternBlock)
	for _, p := range patterns {
		x, xErr := memory.Operand(ctx, c, place, 0, contents)
		y, yErr := memory.Operand(ctx, c, place, 0, contents)
		if err := errors.Join(xErr, yErr); err != nil {
			return err
		}
		before := usage{links: readLinks(), toHost: d.Stats().ToHost}
		err := errors.Join(collective.Barrier(ctx, c), p.run(ctx, c, x.Buffer, y.Buffer))
		route := c.LastRoute()
		if err := errors.Join(err, collective.Barrier(ctx, c)); err != nil {
			return err
		}
		u := usage{readLinks(), d.Stats().ToHost - before.toHost, route}
		for from := range u.links {
			for to := range u.links {
				u.links[from][to] -= before.links[from][to]
			}
		}
		if err := errors.Join(check(p, u), collective.Barrier(ctx, c), x.Free(), y.Free()); err != nil {
			return fmt.Errorf("%s on %s memory: %w", p.name, place, err)
		}
	}
	return nil
}

func noBytesToTheHost(_ pattern, u usage) error {
	if u.toHost != 0 {
		return fmt.Errorf("%d bytes went to the host", u.toHost)
	}
	return nil
}

func TestNoKindOfDeviceMemoryGoesThroughTheHost(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Job{Ranks: 3}.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			for _, place := range ranktest.DevicePlaces {
				if err := eachPattern(ctx, c, d, place, noBytesToTheHost); err != nil {
					return err
				}
			}
			return nil
		}))
	}, driver.Sharing)
}

// onOwnGPUs runs every pattern on ranks that each have an emulated GPU, in memory that can be lent and in
// memory that cannot.
func onOwnGPUs(t *testing.T, ranks int, links string, cfg comm.Config, check func(c *comm.Comm, p pattern, u usage) error) {
	needSharedMemory(t)
	t.Setenv("GOMPI_EMU_DEVICES", fmt.Sprint(ranks))
	t.Setenv("GOMPI_EMU_LINKS", links)
	cfg.Offload = "device" // so that no GPU has to be measured
	ranktest.Run(t, ranks, cfg, ranktest.OnDevice(emu.Open, ranktest.Own, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		checkRank := func(p pattern, u usage) error { return check(c, p, u) }
		for _, place := range []ranktest.Place{ranktest.InPool, ranktest.InUnshared} {
			if err := eachPattern(ctx, c, d, place, checkRank); err != nil {
				return err
			}
		}
		return nil
	}))
}

func TestEachLinkOfEightGPUsCarriesWhatADirectAlgorithmNeeds(t *testing.T) {
	onOwnGPUs(t, maxGPUs, "all", comm.Config{}, func(c *comm.Comm, p pattern, u usage) error {
		var total int64
		for to, got := range u.links[c.Rank()] {
			if need := int64(p.direct(c.Rank(), to, maxGPUs) * patternBlock); got > need {
				return fmt.Errorf("the link to GPU %d carried %d bytes, and needs %d", to, got, need)
			}
			total += got + u.links[to][c.Rank()]
		}
		if total == 0 {
			return errors.New("no link of this GPU carried anything")
		}
		return noBytesToTheHost(p, u)
	})
}

// Only GPUs 2 and 3 cannot reach each other.
func TestOnlyAPairWithoutPeerAccessGoesThroughTheHost(t *testing.T) {
	const ranks = 4
	onOwnGPUs(t, ranks, "0-2,0-1+3", comm.Config{}, func(c *comm.Comm, p pattern, u usage) error {
		if c.Rank() < 2 {
			return noBytesToTheHost(p, u)
		}
		if want := int64(patternBlock); p.name == "alltoall" && (u.toHost != want || u.links[c.Rank()][0] != want) {
			return fmt.Errorf("%d bytes went to the host, and over the links %v; want one block to each", u.toHost, u.links[c.Rank()])
		}
		return nil
	})
}

// GPU 0 has no links, so its broadcast maps nothing. That says nothing of the other pairs.
func TestACallThatNeedsOnlyMissingLinksLeavesTheOthersInUse(t *testing.T) {
	const ranks = 4
	needSharedMemory(t)
	t.Setenv("GOMPI_EMU_LINKS", "1-3")
	ranktest.Run(t, ranks, comm.Config{Offload: "device"}, ranktest.OnDevice(emu.Open, ranktest.Own, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		x, err := accel.Alloc[byte](d, ranks*patternBlock)
		if err != nil {
			return err
		}
		before := emu.Traffic(1, 2)
		err = errors.Join(collective.Bcast(ctx, c, x, 0), collective.Allreduce(ctx, c, x, x, reduce.Max), collective.Barrier(ctx, c))
		if got := emu.Traffic(1, 2) - before; err == nil && got < 2*patternBlock {
			err = fmt.Errorf("a link carried %d bytes, want the allreduce's two blocks", got)
		}
		return err
	}))
}

// Only GPU 0 has links.
func TestCallsWithARootNeedOnlyItsLinks(t *testing.T) {
	onOwnGPUs(t, 3, "0+1,0+2", comm.Config{}, func(_ *comm.Comm, p pattern, u usage) error {
		if !slices.Contains([]string{"bcast", "gather", "gatherv", "scatter", "scatterv"}, p.name) {
			return nil
		}
		if u.route.Algorithm != "sliced" {
			return fmt.Errorf("the route is %v, want a kernel on each GPU", u.route)
		}
		return noBytesToTheHost(p, u)
	})
}

// Ranks 0 and 1 share a GPU and have blocks only for rank 2, so only the exchange reads their sources there.
func TestAnExchangeInPlaceWithAnotherGPUAlone(t *testing.T) {
	needSharedMemory(t)
	ranktest.Run(t, 3, comm.Config{}, ranktest.OnDevice(emu.Open, func(rank int) int { return rank / 2 }, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
		blocks := func(values ...byte) (all []byte) {
			for _, v := range values {
				all = append(all, bytes.Repeat([]byte{v}, patternBlock)...)
			}
			return all
		}
		counts, before, after := []int{0, 0, patternBlock}, blocks(byte(c.Rank())), blocks(byte(2+c.Rank()))
		if c.Rank() == 2 {
			counts, before, after = []int{patternBlock, patternBlock, 0}, blocks(2, 3), blocks(0, 1)
		}
		x, err := ranktest.Memory{Device: d}.Operand(ctx, c, ranktest.InDevice, 8, before)
		if err != nil {
			return err
		}
		return errors.Join(collective.Alltoallv(ctx, c, x.Buffer, x.Buffer, counts, counts), x.Holds(nil, after))
	}))
}

func TestWithPeerAccessOffNoLinkCarriesAnything(t *testing.T) {
	onOwnGPUs(t, 3, "all", comm.Config{PeerAccess: "off"}, func(_ *comm.Comm, _ pattern, u usage) error {
		if u.links != (linkBytes{}) {
			return fmt.Errorf("the links carried %v", u.links)
		}
		return nil
	})
}

// The pool's chunk and the arena are one mapping each, which both ranks make, since both receive messages.
func TestFreshBuffersNeedNoNewMapping(t *testing.T) {
	needSharedMemory(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		ranktest.Job{Ranks: 2, Config: comm.Config{Offload: "device"}}.Spawn(t, ranktest.OnDevice(open, ranktest.First, func(ctx context.Context, c *comm.Comm, d *accel.Device) error {
			const size = 2 * patternBlock
			s, streamErr := d.NewStream()
			arena, err := accel.Alloc[byte](d, len(patterns)*size)
			if err := errors.Join(streamErr, err); err != nil {
				return err
			}
			for i, p := range patterns {
				pooled, poolErr := accel.AllocAsync[byte](s, size)
				tensor, err := accel.Wrap[byte](d, arena.Addr()+uintptr(i*size), size)
				if err := errors.Join(poolErr, err, s.Sync(ctx)); err != nil {
					return err
				}
				if err := errors.Join(p.run(ctx, c, pooled, tensor), p.run(ctx, c, tensor, pooled), accel.FreeAsync(s, pooled), tensor.Free()); err != nil {
					return fmt.Errorf("%s: %w", p.name, err)
				}
			}
			if mapped := inner(c).Env().Endpoint.Imports.Len(); mapped != 2 {
				return fmt.Errorf("%d allocations are mapped", mapped)
			}
			return collective.Barrier(ctx, c)
		}))
	}, driver.Sharing)
}
