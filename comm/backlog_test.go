package comm_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/test/ranktest"
)

// backlog is many messages from rank 0 to rank 1. Each holds its tag.
type backlog struct {
	pair
	sent, got []int
}

func newBacklog(p pair, messages int) backlog {
	b := backlog{p, make([]int, messages), slices.Repeat([]int{-1}, messages)}
	for tag := range b.sent {
		b.sent[tag] = tag
	}
	return b
}

func (b backlog) shuffledTags() []int { return rand.New(rand.NewPCG(1, 1)).Perm(len(b.sent)) }

func (b backlog) startSends(tags []int) []comm.Request {
	requests := make([]comm.Request, len(tags))
	for i, tag := range tags {
		requests[i] = b.started(comm.StartSend(b.ranks[0], accel.Host(b.sent[tag:tag+1]), 1, tag))
	}
	return requests
}

func (b backlog) startRecvs(from int, tags []int) []comm.Request {
	requests := make([]comm.Request, len(tags))
	for i, tag := range tags {
		requests[i] = b.started(comm.StartRecv(b.ranks[1], accel.Host(b.got[tag:tag+1]), from, tag))
	}
	return requests
}

// finish waits for the requests, after which all messages must have arrived.
func (b backlog) finish(sends, recvs []comm.Request) {
	b.check(comm.WaitAll(b.ctx, recvs...), comm.WaitAll(b.ctx, sends...))
	if !slices.Equal(b.got, b.sent) {
		b.t.Error("some messages are missing, or went to the wrong receives")
	}
	b.checkHealthy()
}

// checkFailed checks that all requests are over, with one error.
func (b backlog) checkFailed(requests []comm.Request, want error) {
	for i, r := range requests {
		if over, err := r.Test(); !over || !errors.Is(err, want) {
			b.t.Fatalf("request %d is over: %t, with the error %v, want %v", i, over, err, want)
		}
	}
}

var backlogPatterns = map[string]func(b backlog){
	"sends first, received in order": func(b backlog) {
		sends := b.startSends(b.sent)
		for tag := range b.got {
			b.check(errorOf(comm.Recv(b.ctx, b.ranks[1], accel.Host(b.got[tag:tag+1]), 0, comm.AnyTag)))
		}
		b.finish(sends, nil)
	},
	"sends first, tags shuffled": func(b backlog) {
		sends := b.startSends(b.sent)
		b.check(errorOf(comm.Probe[int](b.ctx, b.ranks[1], 0, len(b.sent)-1)))
		b.finish(sends, b.startRecvs(0, b.shuffledTags()))
	},
	"receives from any source first, tags shuffled": func(b backlog) {
		recvs := b.startRecvs(comm.AnySource, b.shuffledTags())
		b.finish(b.startSends(b.sent), recvs)
	},
	"cancelled": func(b backlog) {
		recvs := b.startRecvs(0, b.shuffledTags())
		b.check(ranktest.Says(comm.WaitAll(cancelledContext(b.ctx), recvs...), context.Canceled))
		b.checkFailed(recvs, context.Canceled)

		// The sends that found credit have gone, and the others are retracted.
		sends := b.startSends(b.sent)
		b.check(ranktest.Says(comm.WaitAll(cancelledContext(b.ctx), sends...), context.Canceled))
		for tag, r := range sends {
			if err := r.Wait(b.ctx); err == nil {
				b.check(receives(b.ctx, b.ranks[1], 0, comm.AnyTag, tag))
			}
		}
		b.checkHealthy()
	},
	"closed": func(b backlog) {
		recvs := b.startRecvs(0, b.shuffledTags())
		b.check(b.ranks[1].Close())
		b.checkFailed(recvs, comm.ErrClosed)
	},
}

// spendCredit leaves rank 1 the credit for about 1,000 short messages, so that later ones need a rendezvous.
func spendCredit(p pair) {
	const messages, longestEager = 15, 256 << 10
	src := accel.Host(make([]byte, longestEager))
	var sends []comm.Request
	for range messages {
		sends = append(sends, p.started(comm.StartSend(p.ranks[1], src, 0, 0)))
	}
	sends = append(sends, p.started(comm.StartSend(p.ranks[1], one(7), 0, 1)))
	p.check(receives(p.ctx, p.ranks[0], 1, 1, 7), comm.WaitAll(p.ctx, sends...))
}

// Package p2p counts the steps for each request. The communicator must add no requests or frames to them.
func TestABacklogTakesTheSameStepsForEachMessage(t *testing.T) {
	// The frames of a rendezvous have some 220 bytes.
	const messages, bytesPerMessage, overhead = 3000, 250, 10
	onEachPair(t, func(world pair) {
		spendCredit(world)
		for name, pattern := range backlogPatterns {
			world.run(name, func(world pair) {
				p := world.reversed()
				steps := func() (requests, bytes int64) {
					for rank := range p.ranks {
						requests += p.counts(rank).Requests
						for _, traffic := range p.endpoint(rank).Traffic() {
							bytes += traffic.Sent
						}
					}
					return requests, bytes
				}
				requestsBefore, bytesBefore := steps()
				pattern(newBacklog(p, messages))
				if requests, bytes := steps(); requests-requestsBefore > 3*messages+overhead || bytes-bytesBefore > bytesPerMessage*messages {
					p.t.Errorf("%d messages took %d requests and %d bytes", messages, requests-requestsBefore, bytes-bytesBefore)
				}
			})
		}
	})
}

// WaitAll may look at all its requests each time that it is woken, so that must not happen for each of them.
func TestWaitAllIsWokenOnlyByItsLastRequest(t *testing.T) {
	const messages = 100
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that a WaitAll that has been woken runs when the test yields
	for name, end := range map[string]func(b backlog, r comm.Request, tag int) error{
		"completed": func(b backlog, r comm.Request, tag int) error {
			err := comm.Send(b.ctx, b.ranks[0], one(tag), 1, tag)
			b.until("the receive", func() bool { return isReady(r.Done()) })
			return err
		},
		"cancelled": func(b backlog, r comm.Request, _ int) error {
			return ranktest.Says(r.Wait(cancelledContext(b.ctx)), context.Canceled)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBacklog(newPair(t, comm.Config{}), messages)
			recvs := b.startRecvs(0, b.sent)
			waited := resultOf(func() error { return comm.WaitAll(b.ctx, recvs...) })
			b.untilParked(1, 1)
			before := b.counts(1).Wakes
			for tag, r := range recvs {
				b.untilParked(1, 1)
				b.check(end(b, r, tag))
				runtime.Gosched()
			}
			if err := <-waited; errors.Is(err, context.Canceled) != (name == "cancelled") {
				t.Errorf("WaitAll returns %v", err)
			}
			if wakes := b.counts(1).Wakes - before; wakes > 1 {
				t.Errorf("%d requests have woken WaitAll %d times", messages, wakes)
			}
		})
	}
}
