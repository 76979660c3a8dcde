package bootstrap

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/internal/netauth"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startHub(t *testing.T, size int) *Hub {
	h, err := NewHub(size)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { h.Close() })
	return h
}

func join(t *testing.T, id Identity) *Client {
	t.Helper()
	c, err := Join(t.Context(), id)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

// enterRound returns once the hub holds c's record, the first of its round.
func enterRound(ctx context.Context, h *Hub, c *Client) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.Allgather(ctx, nil)
		done <- err
	}()
	for arrived := 0; arrived == 0; runtime.Gosched() {
		h.mu.Lock()
		arrived = h.members[c.rank].startup.arrived
		h.mu.Unlock()
	}
	return done
}

func expectLeft(t *testing.T, err error, rank int) {
	t.Helper()
	if left, ok := errors.AsType[*LeftError](err); !ok || left.Rank != rank {
		t.Errorf("got %v, want rank %d to have left", err, rank)
	}
}

func expectEvents(t *testing.T, h *Hub, want ...Event) {
	t.Helper()
	if len(h.Events()) != len(want) {
		t.Fatalf("got %d events, want %v", len(h.Events()), want)
	}
	for _, w := range want {
		if got := <-h.Events(); got != w {
			t.Errorf("got %v, want %v", got, w)
		}
	}
}

func TestRoundsWithUnauthenticatedClients(t *testing.T) {
	const size = 9
	h := startHub(t, size)
	for _, text := range []string{"", "abc", "GET / HTTP/1.1\r\n\r\n"} {
		c, err := net.Dial("tcp", h.Identity(0).Addr)
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		_, _ = io.WriteString(c, text)
	}
	record := func(rank, round int) []byte {
		return bytes.Repeat([]byte{byte(rank + round)}, (rank+round)%3*maxRecord/2)
	}
	var ranks sync.WaitGroup
	for rank := range size {
		c := join(t, h.Identity(rank))
		ranks.Go(func() {
			defer c.Close() // this must not fail the last round of any other rank
			for round := range 20 {
				all, err := c.Allgather(t.Context(), record(rank, round))
				if err != nil || len(all) != size {
					t.Errorf("rank %d, round %d: %d records, %v", rank, round, len(all), err)
					return
				}
				for r, got := range all {
					if !bytes.Equal(got, record(r, round)) {
						t.Errorf("rank %d, round %d: wrong record of rank %d", rank, round, r)
					}
				}
			}
		})
	}
	ranks.Wait()
	expectEvents(t, h)
}

func TestBadJoins(t *testing.T) {
	h := startHub(t, 2)
	first := join(t, h.Identity(0))
	for want, spoil := range map[string]func(*Identity){
		"rank 0 has joined already":    func(id *Identity) { id.Rank = 0 },
		"rank -1 is out of range":      func(id *Identity) { id.Rank = -1 },
		"out of range for a job of 2":  func(id *Identity) { id.Rank, id.Size = 5, 6 },
		"the job has 2 ranks, not 3":   func(id *Identity) { id.Size = 3 },
		"do not hold the same secret":  func(id *Identity) { id.Secret = netauth.NewSecret() },
		"needs the launcher's address": func(id *Identity) { id.Addr = "" },
	} {
		id := h.Identity(1)
		spoil(&id)
		if _, err := Join(t.Context(), id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if _, err := first.Allgather(t.Context(), make([]byte, maxRecord+1)); err == nil {
		t.Error("an oversized record was accepted")
	}
	waiting := enterRound(t.Context(), h, first)
	_, err := join(t, h.Identity(1)).Allgather(t.Context(), nil)
	if err := errors.Join(err, <-waiting); err != nil {
		t.Errorf("the job did not go on: %v", err)
	}
}

func TestExitBeforeJoining(t *testing.T) {
	h := startHub(t, 3)
	waiting := enterRound(t.Context(), h, join(t, h.Identity(0)))
	if h.Exited(1) {
		t.Error("rank 1 is said to have joined")
	}
	expectLeft(t, <-waiting, 1)
	_, err := Join(t.Context(), h.Identity(2))
	expectLeft(t, err, 1)
	expectEvents(t, h, Event{Kind: StartupFailed, Rank: 0, Peer: 1}, Event{Kind: StartupFailed, Rank: 2, Peer: 1})
}

func TestOnlyTheFirstToDisconnectIsNamed(t *testing.T) {
	h := startHub(t, 3)
	a, b, c := join(t, h.Identity(0)), join(t, h.Identity(1)), join(t, h.Identity(2))
	waiting := enterRound(t.Context(), h, a)
	c.Close()
	expectLeft(t, <-waiting, 2)
	a.Close()
	_, err := b.Allgather(t.Context(), nil)
	expectLeft(t, err, 2)
}

func TestNotificationsDuringAndAfterACancelledRound(t *testing.T) {
	h := startHub(t, 2)
	c := join(t, h.Identity(0))
	ctx, cancel := context.WithCancel(t.Context())
	waiting := enterRound(ctx, h, c)
	c.Blame(1)
	c.Blame(0)
	cancel()
	_, again := c.Allgather(t.Context(), nil)
	if err := <-waiting; !errors.Is(err, context.Canceled) || !errors.Is(again, context.Canceled) {
		t.Errorf("got %v, then %v", err, again)
	}
	c.Abort(-256)
	expectEvents(t, h, Event{Kind: PeerLost, Peer: 1}, Event{Kind: Aborted, Code: -256})
}

func TestHubCloses(t *testing.T) {
	h := startHub(t, 2)
	waiting := enterRound(t.Context(), h, join(t, h.Identity(0)))
	h.Close()
	if err := <-waiting; err == nil || !strings.Contains(err.Error(), "lost the launcher") {
		t.Errorf("got %v", err)
	}
}

func TestAMalformedMessageEndsItsRank(t *testing.T) {
	for _, m := range []message{numberMessage(kindPeerLost, 2), numberMessage(kindJoin, 2), {Kind: kindWelcome}} {
		h := startHub(t, 2)
		_, _ = join(t, h.Identity(1)).conn.Write(m.Encode())
		_, err := join(t, h.Identity(0)).Allgather(t.Context(), nil)
		expectLeft(t, err, 1)
	}
}

// A rank joins again at once, so the others are often in an earlier start-up, and its old connection has not ended yet.
func TestRanksJoinAgainAtTheirOwnPace(t *testing.T) {
	const size, times = 3, 50
	h := startHub(t, size)
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() {
			for time := range byte(times) {
				c, err := Join(t.Context(), h.Identity(rank))
				if err != nil {
					t.Errorf("join %d: %v", time, err)
					return
				}
				all, err := c.Allgather(t.Context(), []byte{time})
				c.Close()
				if err != nil || !bytes.Equal(bytes.Join(all, nil), bytes.Repeat([]byte{time}, size)) {
					t.Errorf("rank %d, join %d: got %v, %v", rank, time, all, err)
					return
				}
			}
		})
	}
	ranks.Wait()
	expectEvents(t, h)
}

func TestARankThatExitsFailsEveryLaterStartUp(t *testing.T) {
	h := startHub(t, 2)
	first := join(t, h.Identity(0))
	waiting := enterRound(t.Context(), h, first)
	other := join(t, h.Identity(1))
	if _, err := other.Allgather(t.Context(), nil); errors.Join(err, <-waiting) != nil {
		t.Fatal("the first start-up has failed")
	}
	first.Close()
	second := join(t, h.Identity(0))
	waiting = enterRound(t.Context(), h, second)
	other.Close()
	if !h.Exited(1) {
		t.Error("rank 1 is said not to have joined")
	}
	expectLeft(t, <-waiting, 1)
	second.Close()
	_, err := Join(t.Context(), h.Identity(0))
	expectLeft(t, err, 1)
}
