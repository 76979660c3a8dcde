package intranode

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// enqueuers returns one for each rank, all on the same GPU.
func (f *fixture) enqueuers(gpu *colltest.GPU) (all []*Enqueuer) {
	cards := make([]shmem.Card, len(f.runners))
	for rank, r := range f.runners {
		r.cfg.Probes = NewProbes(rank, func(rank int) *shmem.Card { return &cards[rank] }, r.cfg.Imports)
		r.cfg.Probes.show(gpu.Device())
		f.t.Cleanup(r.cfg.Probes.Close)
		all = append(all, r.NewEnqueuer())
	}
	return all
}

// publish publishes a call whose predecessors have ended, and reports whether the rank would launch its kernels.
func (f *fixture) publish(q *Enqueuer, gpu *colltest.GPU, c *call.Call, seq uint64) (leads bool, err error) {
	s, err := gpu.Device().NewStream()
	if err != nil {
		return false, err
	}
	o, err := s.Begin()
	if err != nil {
		return false, err
	}
	defer o.End()
	var offer Offer
	c.Seq = seq
	_, err = q.Publish(o, c, f.policy, seq-1, &offer)
	offer.ReturnLoans()
	return offer.Kernels != nil, err
}

func TestTheLeaderOfATimeSlicedGPUWaitsToLeadAgain(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0).TimeSliced(t)
	f := onDevices(t, 2)
	all, calls := f.enqueuers(gpu), f.calls(allreduce(chunk, gpu.Exportable))
	all[1].grace = time.Minute
	for rank, q := range all {
		if leads, err := f.publish(q, gpu, calls[rank], 1); err != nil || leads != (rank == 1) {
			t.Fatalf("in the first call, rank %d leads: %v, with the error %v", rank, leads, err)
		}
	}
	defer backoff.SetRanks(1, backoff.Crowded())
	backoff.SetRanks(1, false)
	var late sync.WaitGroup
	defer late.Wait()
	late.Go(func() {
		time.Sleep(20 * time.Millisecond)
		if leads, err := f.publish(all[0], gpu, calls[0], 2); err != nil || leads {
			t.Errorf("in the second call, the late rank leads: %v, with the error %v", leads, err)
		}
	})
	if leads, err := f.publish(all[1], gpu, calls[1], 2); err != nil || !leads {
		t.Errorf("in the second call, the early rank leads: %v, with the error %v", leads, err)
	}
}

// A process that is killed loses its device memory before its neighbours can tell that it is gone.
func TestALeaderThatCannotMapADyingRanksMemoryNamesThatRank(t *testing.T) {
	gpu := colltest.OpenGPU(t, 0)
	f := onDevices(t, 2)
	all, calls := f.enqueuers(gpu), f.calls(allreduce(chunk, gpu.Exportable))
	if _, err := f.publish(all[0], gpu, calls[0], 1); err != nil {
		t.Fatal(err)
	}
	clear(proposalIn(all[0].slots[0]).src.ref.Handle[:])
	asked := 0
	f.comms[1].OnAlive = func(int) bool {
		asked++
		return asked < 3
	}
	_, err := f.publish(all[1], gpu, calls[1], 1)
	if lost, ok := errors.AsType[*fault.Fault](err); !ok || lost.Rank != 0 || !errors.Is(err, fault.ErrPeerLost) {
		t.Errorf("the error is %v, want the loss of rank 0", err)
	}
}
