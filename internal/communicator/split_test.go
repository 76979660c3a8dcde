package communicator

import (
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fault"
)

func TestSplitGroupsByColourAndOrdersByKeyAndThenByRank(t *testing.T) {
	colors, keys := []int{3, 3, -1, 3, 8}, []int{1, 0, 0, 1, 0}
	members := [][]int{{1, 0, 3}, {1, 0, 3}, nil, {1, 0, 3}, {4}}
	names := []string{"world/1:3", "world/1:3", "", "world/1:3", "world/1:8"}
	withAndWithoutBoard(t, len(colors), func(t *testing.T, worlds []*Comm) {
		children := split(t, worlds, func(rank int) (int, int) { return colors[rank], keys[rank] })
		onAll(children, func(rank int, c *Comm) {
			switch {
			case (c == nil) != (colors[rank] < 0):
				t.Errorf("rank %d with colour %d has a communicator: %t", rank, colors[rank], c != nil)
			case c == nil:
			case !slices.Equal(c.WorldRanks(), members[rank]) || c.WorldRanks()[c.Rank()] != rank || c.group.Name != names[rank]:
				t.Errorf("rank %d is member %d of %v in %s", rank, c.Rank(), c.WorldRanks(), c.group.Name)
			default:
				checkSum(t, c)
			}
		})
	})
}

func TestSplitByHostGivesEachHostACommunicator(t *testing.T) {
	withAndWithoutBoard(t, 3, func(t *testing.T, worlds []*Comm) {
		onAll(worlds, func(_ int, c *Comm) {
			child, err := c.SplitByHost(t.Context())
			if err != nil {
				t.Error(err)
				return
			}
			if rank, size := c.Local(); rank != child.Rank() || size != child.Size() || !slices.Equal(child.WorldRanks(), c.env.Topology.Local) {
				t.Errorf("local rank %d of %d is member %d of %v", rank, size, child.Rank(), child.WorldRanks())
			}
		})
	})
}

func TestShrinkGivesTheSurvivorsAWorkingCommunicator(t *testing.T) {
	withAndWithoutBoard(t, 3, func(t *testing.T, worlds []*Comm) {
		failsWith(t, worlds[0].Fail(errFirst), errFirst)
		succeeds(t, worlds[0].Close())
		onAll(shrink(t, worlds[1:]...), func(i int, c *Comm) {
			if c.Rank() != i || !slices.Equal(c.WorldRanks(), []int{1, 2}) || c.group.Name != "world/shrunk" {
				t.Errorf("survivor %d is member %d of %v in %s", i, c.Rank(), c.WorldRanks(), c.group.Name)
			}
			checkSum(t, c)
		})
		_, err := worlds[1].Shrink(t.Context())
		failsSaying(t, err, "it has been shrunk before")
	})
}

func TestCloseEndsAShrinkThatWaitsForAnotherRank(t *testing.T) {
	c := onOwnHosts(t, 2)[0]
	idle := c.env.Control.Status()
	shrinking := inBackground(func() error {
		_, err := c.Shrink(t.Context())
		return err
	})
	until(func() bool { return c.env.Control.Status() != idle })
	succeeds(t, c.Close())
	failsWith(t, <-shrinking, fault.ErrClosed)
}
