package collective_test

import (
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// besideTheDefaultGPU runs ranks as goroutines, on these hosts and GPUs. The process's default device is GPU 0, and only
// GPUs 2 and 3 can reach each other.
func besideTheDefaultGPU(t *testing.T, hosts string, gpus []int, body func(r streamRank)) {
	needSharedMemory(t)
	t.Setenv("GOMPI_EMU_LINKS", "2-3")
	first, err := emu.Open(0)
	if err != nil {
		t.Fatal(err)
	}
	job := ranktest.Job{Ranks: len(hosts), Config: comm.Config{Offload: "device"}, Adjust: placed(hosts, 0)}
	job.Run(t, withStream(emu.Open, func(rank int) int { return gpus[rank] }, body))
	if err := first.Close(); err != nil {
		t.Error(err)
	}
}

// sumBehindRankZero sums x, which holds ones. Rank 0 enqueues the call before the others make it in their own form.
func (r streamRank) sumBehindRankZero(x ints, start bool) {
	if r.c.Rank() == 0 {
		r.enqueueSum(x, x)
	}
	r.check(meet(r.ctx, r.c))
	if r.c.Rank() != 0 {
		r.sumOffStream(x, start)
	}
	r.finds(x, int32(r.c.Size()))
}

func (r streamRank) sumOffStream(x ints, start bool) {
	p := r.planSum(x, x)
	if start {
		request, err := p.Start()
		r.check(err, request.Wait(r.ctx))
	} else {
		r.check(p.Run(r.ctx))
	}
	r.check(p.Close())
}

// enqueueOnAll has every rank enqueue a sum on its GPU. Later calls that are started then run on streams too.
func (r streamRank) enqueueOnAll() {
	x := r.filled(1000, 1)
	r.enqueueSum(x, x)
	r.finds(x, int32(r.c.Size()))
}

func onesOnTheHost() ints { return accel.Host(slices.Repeat([]int32{1}, 1000)) }

func TestACallOnHostOperandsDoesNotGiveARankTheDefaultGPU(t *testing.T) {
	besideTheDefaultGPU(t, "aa", []int{0, 1}, func(r streamRank) {
		r.enqueueOnAll()
		r.sumOffStream(onesOnTheHost(), true)
		r.sumBehindRankZero(r.filled(1000, 1), false)
	})
}

func TestARankWithHostOperandsJoinsAnOfferOnItsOwnGPU(t *testing.T) {
	for _, hosts := range []string{"aa", "aab"} {
		for _, start := range []bool{false, true} {
			besideTheDefaultGPU(t, hosts, []int{2, 3, 1}, func(r streamRank) {
				r.enqueueOnAll()
				r.enqueueOnAll() // by now the neighbours know that they reach each other
				x := onesOnTheHost()
				if r.c.Rank() == 0 {
					x = r.filled(1000, 1)
				}
				r.sumBehindRankZero(x, start)
			})
		}
	}
}
