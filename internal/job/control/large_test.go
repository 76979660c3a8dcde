package control

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// These tests have so many ranks that relays are used. They mostly sleep, so they run in parallel.
const largeSize, hostSize = 48, 8

// shortHeartbeat gives the least patience, and is still far longer than a rank that runs takes to reply.
const shortHeartbeat = 2 * time.Second

// newLargeJob returns all ranks, and those that still run after fail has been called for those that it names.
func newLargeJob(t *testing.T, heartbeat time.Duration, fails func(rank int) bool, fail func(*testRank)) (all, running []*testRank) {
	all = makeRanks(t, largeSize, func(cfg Config) *Plane {
		cfg.Heartbeat = heartbeat
		return New(cfg)
	})
	for _, r := range all {
		if fails(r.rank) {
			fail(r)
		} else {
			running = append(running, r)
		}
	}
	return all, running
}

func onHosts(hosts ...int) func(rank int) bool {
	return func(rank int) bool { return slices.Contains(hosts, rank/hostSize) }
}

func skipUnlessScale(t *testing.T) {
	if os.Getenv("GOMPI_TEST_SCALE") == "" {
		t.Skip("it waits for a heartbeat: run make test-scale")
	}
}

func closeWorld(r *testRank) { r.world.Close() }

// inEveryOutage runs a test for some ways in which many ranks fail.
func inEveryOutage(t *testing.T, test func(t *testing.T, running []*testRank)) {
	var subtests sync.WaitGroup
	for how, fail := range map[string]func(*testRank){"dead": (*testRank).die, "stopped": (*testRank).stop, "closed": closeWorld} {
		for who, fails := range map[string]func(int) bool{
			"three hosts": onHosts(0, 1, 4),
			// No two of the others are joined in the overlay.
			"two ranks in three": func(rank int) bool { return rank%3 != 1 },
		} {
			subtests.Go(func() {
				t.Run(who+" "+how, func(t *testing.T) {
					_, running := newLargeJob(t, shortHeartbeat, fails, fail)
					test(t, running)
				})
			})
		}
	}
	subtests.Wait()
}

func expectCause(t *testing.T, ranks []*testRank, want *fault.Fault) {
	t.Helper()
	for _, r := range ranks {
		until(t, fmt.Sprint("rank ", r.rank, " has a cause"), func() bool { return r.comm.Cause() != nil })
		if got := r.comm.Cause(); got.Error() != want.Error() {
			t.Errorf("rank %d has the cause %q, want %q", r.rank, got, want)
		}
	}
}

func expectFewPeers(t *testing.T, r *testRank) {
	t.Helper()
	if dialled, dialledBy := r.network.MostPeers(); max(dialled, dialledBy) > largeSize/2 {
		t.Errorf("a rank has dialled %d others, and one has been dialled by %d", dialled, dialledBy)
	}
}

func TestAFaultReachesAllRanksThatRun(t *testing.T) {
	t.Parallel()
	inEveryOutage(t, func(t *testing.T, running []*testRank) {
		f := fault.Lost(0, 0, fault.Died)
		running[3].world.Announce(f)
		expectCause(t, slices.Delete(running, 3, 4), f)
	})
}

func TestAFaultIsPassedOnByRanksThatKnowItAlready(t *testing.T) {
	t.Parallel()
	f := fault.Lost(0, 0, fault.Died)
	_, others := newLargeJob(t, time.Hour, func(rank int) bool { return rank < largeSize-1 }, func(r *testRank) { r.comm.RecordFault(f) })
	first := others[0]
	first.request(0, message{kind: commBroken, number: passOn, body: f.Encode()})
	expectCause(t, others, f)
}

func TestARankThatClosesPassesOnACauseThatNoNoticeHasBrought(t *testing.T) {
	t.Parallel()
	for _, size := range []int{hostSize, largeSize} {
		ranks, f := newRanks(t, size), fault.Lost(0, 0, fault.Died)
		ranks[5].comm.RecordFault(f)
		ranks[5].world.Close()
		expectCause(t, ranks, f)
	}
}

func TestARankThatIsPassingOnAFaultDoesNotBlameThoseThatExitBecauseOfIt(t *testing.T) {
	t.Parallel()
	const silentRank, exited = 6, 20
	all, _ := newLargeJob(t, time.Hour, func(rank int) bool { return rank == silentRank }, (*testRank).stop)
	f, w := fault.Lost(silentRank, silentRank, "is silent"), all[silentRank-1].world
	all[exited].die() // it has had the cause from its board
	w.handle(0, message{kind: commBroken, number: passOn, body: f.Encode()})
	for _, got := range []*fault.Fault{w.Departed(exited, false), w.Departed(exited, true), w.Unreachable(exited, "reset")} {
		if got.Error() != f.Error() {
			t.Errorf("the cause is %q, want %q", got, f)
		}
	}
}

func TestTheRanksThatRunAgreeOnEachOther(t *testing.T) {
	t.Parallel()
	for how, fail := range map[string]func(*testRank){"dead": (*testRank).die, "stopped": (*testRank).stop, "closed": closeWorld} {
		t.Run(how, func(t *testing.T) {
			if how == "stopped" {
				skipUnlessScale(t)
			}
			_, running := newLargeJob(t, shortHeartbeat, onHosts(0, 1, 4), fail)
			want := Survivors{Context: firstContextOf(uint64(running[0].rank)), BoardAt: int64(len(running))}
			for _, r := range running {
				want.Members = append(want.Members, r.rank)
			}
			expectShrunk(t, want, running...)
		})
	}
}

func TestASurveyOutlivesARelayThatDies(t *testing.T) {
	t.Parallel()
	ranks := newRanks(t, largeSize)
	relay := ranks[16]
	relay.network.Listen(relay.rank, func(peer int, c net.Conn) {
		if m, err := readMessage(c); err == nil {
			relay.network.StopListening(relay.rank)
			_ = relay.handle(peer, m).write(c) // the asker finds out if that fails
		}
	})
	ranks[20].stop() // so the relay has not finished when it replies
	for i, reply := range ranks[0].askAll(question{message{kind: presenceQuery}, 0, allMembers(largeSize)[1:]}) {
		switch rank := i + 1; {
		case rank == relay.rank && reply.kind == gone:
		case rank == 20 && reply.kind == slow:
		case rank == relay.rank || rank == 20 || reply.kind != ack && reply.kind != slow:
			t.Errorf("the reply of rank %d is of kind %d", rank, reply.kind)
		}
	}
}

// awaitAnyPeer posts a receive for any peer on some ranks, and returns the function that waits for their ends.
func awaitAnyPeer(t *testing.T, ranks ...*testRank) (ends func(want error) []*p2p.Request) {
	var requests []*p2p.Request
	for _, r := range ranks {
		requests = append(requests, r.receive(match.AnyPeer, 0))
	}
	return func(want error) []*p2p.Request {
		t.Helper()
		for i, r := range requests {
			until(t, "the receive ends", r.Done)
			if !errors.Is(r.Err, want) {
				t.Errorf("rank %d has the error %v, want %v", ranks[i].rank, r.Err, want)
			}
		}
		return requests
	}
}

func TestAnySourceTellsADeathFromACloseWhenTheWitnessesHaveLeft(t *testing.T) {
	t.Parallel()
	const victim = 37
	all, _ := newLargeJob(t, time.Hour, func(rank int) bool { return rank > victim && rank <= victim+witnesses }, (*testRank).leave)
	ends := awaitAnyPeer(t, all[0])
	until(t, "a relay has a link to the victim", func() bool { return all[victim-1].cfg.Endpoint.Linked(victim) })
	all[victim].die()
	if r := ends(p2p.ErrPeerGone)[0]; r.Peer != victim {
		t.Errorf("the receive names rank %d", r.Peer)
	}
}

func TestAnySourceFailsOnceAllOfManyHaveClosedOrLeft(t *testing.T) {
	t.Parallel()
	_, running := newLargeJob(t, time.Hour, func(rank int) bool { return rank > 0 }, func(r *testRank) {
		if r.rank == 20 {
			r.leave()
		} else {
			r.world.Close()
		}
	})
	awaitAnyPeer(t, running[0])(p2p.ErrPeerClosed)
	expectFewPeers(t, running[0])
}

func TestAnySourceBlamesTheSilentRankAndNotThoseBehindIt(t *testing.T) {
	skipUnlessScale(t)
	t.Parallel()
	_, running := newLargeJob(t, shortHeartbeat, func(rank int) bool { return rank == 40 }, (*testRank).stop)
	awaitAnyPeer(t, running[0])
	until(t, "the communicator is broken", func() bool { return running[0].comm.Cause() != nil })
	expectWords(t, running[0].comm.Cause().Error(), "rank 40 on host40 cannot be reached (no heartbeat for 2s)")
}

// busy makes a rank take longer than the patience of the others over each reply.
func (r *testRank) busy() {
	r.network.Listen(r.rank, func(peer int, c net.Conn) {
		for {
			m, err := readMessage(c)
			time.Sleep(r.patience() + 3*checkEvery)
			if err != nil || r.handle(peer, m).write(c) != nil {
				return
			}
		}
	})
}

func TestARankThatIsAlwaysSlowIsHeardInTheEnd(t *testing.T) {
	t.Parallel()
	ranks := makeRanks(t, 2, func(cfg Config) *Plane {
		cfg.Heartbeat = 15 * time.Second
		return New(cfg)
	})
	ranks[0].busy()
	expectShrunk(t, Survivors{Context: firstContextOf(0), BoardAt: 2, Members: []int{0, 1}}, ranks...)
	ranks[0].world.Close()
	awaitAnyPeer(t, ranks[1])(p2p.ErrPeerClosed)
}

func TestAnEarlyRankFindsADeathThatNobodyWaitsFor(t *testing.T) {
	t.Parallel()
	_, running := newLargeJob(t, time.Hour, func(rank int) bool { return rank == 45 }, (*testRank).die)
	running[0].world.scan(1)
	if cause := running[0].comm.Cause(); cause == nil || !strings.Contains(cause.Error(), "rank 45 has exited without Close") {
		t.Errorf("the cause is %v", cause)
	}
	expectFewPeers(t, running[0])
}

func TestAStallOfManyIsLoggedOnceByTheFirstThatReplies(t *testing.T) {
	t.Parallel()
	all, running := newLargeJob(t, time.Hour, func(rank int) bool { return rank == 0 || rank == 32 }, (*testRank).die)
	for _, r := range running {
		if r.rank != 41 {
			r.comm.activity.Store(&Activity{Seq: 1, Kind: coll.Barrier, Running: true})
		}
	}
	for _, r := range running[1:] {
		r.world.requestStallReport(signed(t, coll.Barrier))
	}
	expectWords(t, all[1].nextReport(t), `arrived="ranks 1-31, 33-40, 42-47" missing="ranks 0, 32, 41"`,
		"rank 32 on host32 has exited without Close; rank 41 on host41 is in its own code")
	expectFewPeers(t, all[1])
	for _, r := range running {
		if report := r.pendingReport(); report != "" {
			t.Errorf("rank %d has logged %s", r.rank, report)
		}
	}
}

func TestManyRanksThatWaitBehindADeadlockDoNotAllConnectToIt(t *testing.T) {
	t.Parallel()
	ranks := newSteppedRanks(t, largeSize)
	ranks[0].block(ranks[0].waitFor("recv", 21))
	ranks[21].block(ranks[21].waitFor("recv", 0))
	var searching sync.WaitGroup
	for _, r := range ranks[1:] {
		if r.rank != 21 {
			r.block(r.waitFor("recv", 0))
		}
		searching.Go(r.reportDeadlock)
	}
	searching.Wait()
	expectWords(t, ranks[0].pendingReport(), `circle="0 -> 21 -> 0"`)
	expectFewPeers(t, ranks[0])
}

func TestManyRanksThatAskAboutADeathDoNotAllConnectToTheWitnesses(t *testing.T) {
	t.Parallel()
	_, running := newLargeJob(t, time.Hour, func(rank int) bool { return rank == 0 }, (*testRank).die)
	var asking sync.WaitGroup
	for _, r := range running {
		asking.Go(func() {
			if !r.world.HasDied(0) {
				t.Errorf("rank %d has not learnt of the death", r.rank)
			}
		})
	}
	asking.Wait()
	expectFewPeers(t, running[0])
}
