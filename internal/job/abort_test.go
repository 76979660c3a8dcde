package job

import (
	"context"
	"net"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

// abortJob is ranks that have only their aborters, joined by pipes.
type abortJob struct {
	ranks         []*aborter
	dead, stopped func(rank int) bool
	receiving     sync.WaitGroup

	mu                sync.Mutex
	dialled, accepted []int
	statuses          map[int]int
	lateDials         int // those made after a rank has exited
}

func none(int) bool { return false }

func newAbortJob(size int, wait time.Duration, dead, stopped func(rank int) bool) *abortJob {
	j := &abortJob{dead: dead, stopped: stopped, dialled: make([]int, size), accepted: make([]int, size), statuses: map[int]int{}}
	for rank := range size {
		j.ranks = append(j.ranks, &aborter{
			rank: rank, size: size, wait: wait,
			dial: func(ctx context.Context, peer int) (net.Conn, error) { return j.dial(ctx, rank, peer) },
			exit: func(status int) {
				j.mu.Lock()
				defer j.mu.Unlock()
				j.statuses[rank] = status
			},
		})
	}
	return j
}

func (j *abortJob) dial(ctx context.Context, rank, peer int) (net.Conn, error) {
	switch {
	case j.dead(peer):
		return nil, syscall.ECONNREFUSED
	case j.stopped(peer):
		return nil, context.DeadlineExceeded
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dialled[rank]++
	j.accepted[peer]++
	j.lateDials += min(len(j.statuses), 1)
	near, far := net.Pipe()
	j.receiving.Go(func() { j.ranks[peer].receive(far) })
	return near, ctx.Err()
}

func TestAnAbortEndsAllRanksThatRunThroughFewConnections(t *testing.T) {
	const size, levels, first = 256, 8, 250
	hosts := func(rank int) bool { return rank < 16 || rank/16 == 7 }
	for name, c := range map[string]struct {
		dead, stopped func(rank int) bool
		answered      bool
		most          int
	}{
		"all run":           {none, none, true, levels},
		"hosts are dead":    {hosts, none, true, levels},
		"hosts are stopped": {none, hosts, false, 4 * levels},
		"a leaf is stopped": {none, func(rank int) bool { return rank == first-1 }, false, levels},
	} {
		j := newAbortJob(size, time.Minute, c.dead, c.stopped)
		if answered := j.ranks[first].send(7); answered != c.answered {
			t.Errorf("%s: all have answered: %t", name, answered)
		}
		j.receiving.Wait()
		for rank := range size {
			if rank != first && !c.dead(rank) && !c.stopped(rank) && j.statuses[rank] != 7 {
				t.Errorf("%s: rank %d has the status %d", name, rank, j.statuses[rank])
			}
		}
		if dialled, accepted := slices.Max(j.dialled), slices.Max(j.accepted); dialled > c.most || accepted > 1 {
			t.Errorf("%s: a rank has made %d connections, and one has accepted %d", name, dialled, accepted)
		}
		if j.lateDials > 0 {
			t.Errorf("%s: %d ranks were told after another had exited", name, j.lateDials)
		}
	}
}

func TestAbortsOfAllRanksAtOnceDoNotMultiply(t *testing.T) {
	const size, levels = 64, 6
	j := newAbortJob(size, time.Minute, none, none)
	for _, a := range j.ranks {
		a.cover(size) // as each does when it begins
	}
	var sending sync.WaitGroup
	for _, a := range j.ranks {
		sending.Go(func() { a.send(7) })
	}
	sending.Wait()
	for _, a := range j.ranks {
		a.telling.RUnlock() // in place of the end of the process
	}
	j.receiving.Wait()
	if dialled, accepted := slices.Max(j.dialled), slices.Max(j.accepted); dialled != levels || accepted != levels {
		t.Errorf("a rank has made %d connections, and one has accepted %d", dialled, accepted)
	}
}
