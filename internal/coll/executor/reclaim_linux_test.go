package executor

import (
	"testing"

	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/fault"
)

// Rank 1's source has been reclaimed, and reads as zeros. The other host needs only the sum, and would finish with it.
func TestNothingThatWasFoldedFromReclaimedMemoryIsSent(t *testing.T) {
	segments, memory := colltest.WithDeadOwner(t, 2)
	f := onBoards(t, "aab", slab, segments...)
	calls := f.calls(allreduce(slab, append(memory, colltest.Heap)...))
	if err := segments[0].Reclaim(0); err != nil {
		t.Fatal(err)
	}
	colltest.AllAre(t, f.runAll(calls, doubling), fault.ErrPeerLost)
	if sent := f.executors[0].endpoint.Traffic()[0].Sent; sent >= slab {
		t.Errorf("rank 0 has sent %d bytes", sent)
	}
}
