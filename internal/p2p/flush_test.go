package p2p

import (
	"strings"
	"testing"
	"time"
)

// noPatience is for a Flush that is meant to give up.
const noPatience = 3 * time.Millisecond

func noPoke(int) {}

func TestFlushWritesWhatTheLinkCouldNotTake(t *testing.T) {
	for _, rings := range []bool{false, true} {
		j := newJob(t, options{capacity: short, rings: rings})
		var sizes []int
		for full := false; !full; {
			s := j.send(0, source(maxEager))
			full, sizes = !s.Done(), append(sizes, maxEager)
			j.from.Cancel(s)
			j.finish(nil, s)
		}
		j.out.Close()
		poked := -1
		check(t, j.from.Flush(0, hangLimit, func(rank int) {
			poked = rank
			for range maxEager / short {
				j.to.DrainAll()
				j.from.Progress()
			}
		}))
		check(t, j.from.Close())
		for _, size := range sizes {
			dst := space(size)
			j.finish(nil, j.recv(0, dst))
			if poked != 1 || !j.holds(dst, content) {
				t.Errorf("rank %d was poked, or the message is damaged", poked)
			}
		}
	}
}

func TestFlushReportsOnlyMessagesThatMayBeLost(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(*job) // while a message is on its way, and its context is open
		lost   bool
	}{
		"it arrives":             {func(j *job) { j.fabric.Resume(0, 1) }, false},
		"it is not acknowledged": {func(*job) {}, true},
		"the link is reset":      {func(j *job) { j.fabric.Cut(0, 1) }, true},
		"the link has been made anew": {func(j *job) {
			j.fabric.Cut(0, 1)
			j.awaitNewLink()
		}, true},
		"its context has failed": {func(j *job) { j.out.Fail(errTest) }, false},
		"the reset has been reported": {func(j *job) {
			j.fabric.Cut(0, 1)
			j.awaitNewLink()
			j.out.Fail(errTest)
		}, false},
		"the receiver dies":   {func(j *job) { j.fabric.Kill(1) }, false},
		"the receiver closes": {func(j *job) { check(j.t, j.to.Close()) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			j := newPair(t, remote)
			j.checkUsable()
			j.fabric.Delay(0, 1)
			j.finish(nil, j.send(0, source(short)))
			c.happen(j)
			j.out.Close()
			patience := hangLimit
			if c.lost {
				patience = noPatience
			}
			err := j.from.Flush(0, patience, noPoke)
			if (err != nil) != c.lost || c.lost && !strings.Contains(err.Error(), "rank 1") {
				t.Errorf("Flush returns %v", err)
			}
		})
	}
}

func TestFlushTellsThePeerThatTheRankHasLeft(t *testing.T) {
	j := newPair(t, remote)
	j.checkUsable()
	j.out.Close()
	check(t, j.from.Flush(hangLimit, hangLimit, noPoke))
	j.fabric.Kill(0)
	j.finish(ErrPeerGone, j.recv(0, space(1)))
	if state := j.to.PeerState(0); state != Left {
		t.Errorf("the peer's state is %d", state)
	}
}
