package communicator

import (
	"context"
	"errors"
	"math/bits"
	"os"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/p2p/p2ptest"
)

// countedJob is a job of many ranks, each on a host of its own, whose connections are counted.
type countedJob struct {
	*testing.T
	fabric       *linktest.Fabric
	worlds, left []*Comm
}

func newCountedJob(t *testing.T) *countedJob {
	size := 64
	if os.Getenv("GOMPI_TEST_SCALE") != "" {
		size = 256
	}
	j := &countedJob{T: t, fabric: newFabric()}
	j.worlds = newWorlds(t, p2ptest.OnOwnHosts(t, size, j.fabric))
	j.left = slices.Clone(j.worlds)
	return j
}

func (j *countedJob) kill(ranks ...int) {
	for _, rank := range ranks {
		kill(j.T, j.worlds[rank], j.fabric)
	}
	j.left = slices.DeleteFunc(j.left, func(c *Comm) bool { return slices.Contains(ranks, c.Rank()) })
}

// expectBlamed checks that a call of a rank has failed because a rank has died.
func (j *countedJob) expectBlamed(c *Comm, err error, dead int) {
	if f, ok := errors.AsType[*fault.Fault](err); !ok || f.Rank != dead || !errors.Is(err, fault.ErrPeerLost) {
		j.Errorf("rank %d has the error %v, want one that names rank %d", c.Rank(), err, dead)
	}
	failsSaying(j.T, err, fault.Died)
}

// expectFewConnections checks the control connections that each rank has dialled and accepted, and its links.
func (j *countedJob) expectFewConnections() {
	links := 0
	for _, c := range j.worlds {
		linked := slices.DeleteFunc(slices.Clone(c.WorldRanks()), func(rank int) bool { return !c.env.Endpoint.Linked(rank) })
		links = max(links, len(linked))
	}
	dialled, accepted := jobOf(j.worlds[0]).Network.MostPeers()
	j.Logf("of %d ranks, one has dialled %d, one has been dialled by %d, and one has %d links", len(j.worlds), dialled, accepted, links)
	if most := 4 * bits.Len(uint(len(j.worlds))); max(dialled, accepted, links) > most {
		j.Errorf("that is more than %d", most)
	}
}

func receiveFromAny(ctx context.Context, c *Comm) error {
	return do(ctx, c, recvFrom(match.AnyPeer, make([]int64, 1)))
}

func TestADeathInACollectiveTakesFewConnections(t *testing.T) {
	t.Parallel()
	j := newCountedJob(t)
	j.kill(21)
	onAll(j.left, func(_ int, c *Comm) { j.expectBlamed(c, barrier(t.Context(), c), 21) })
	j.expectFewConnections()
}

func TestOneReceiveFromAnySourceFindsADeathWithFewConnections(t *testing.T) {
	t.Parallel()
	j := newCountedJob(t)
	j.kill(53)
	j.expectBlamed(j.worlds[0], receiveFromAny(t.Context(), j.worlds[0]), 53)
	for _, c := range j.left {
		until(func() bool { return c.Cause() != nil })
		j.expectBlamed(c, c.Cause(), 53)
	}
	j.expectFewConnections()
}

func TestReceivesFromAnySourceOnAllRanksFindADeathWithFewConnections(t *testing.T) {
	t.Parallel()
	j := newCountedJob(t)
	j.kill(53)
	onAll(j.left, func(_ int, c *Comm) { j.expectBlamed(c, receiveFromAny(t.Context(), c), 53) })
	j.expectFewConnections()
}

func TestShrinkTakesFewConnections(t *testing.T) {
	t.Parallel()
	j := newCountedJob(t)
	j.kill(0, 1, 32, 33, 34, 35, 50)
	var want []int
	for _, c := range j.left {
		want = append(want, c.Rank())
	}
	children := shrink(t, j.left...)
	j.expectFewConnections()
	for _, c := range children {
		if !slices.Equal(c.WorldRanks(), want) {
			t.Fatalf("the survivors are %v, want %v", c.WorldRanks(), want)
		}
	}
}
