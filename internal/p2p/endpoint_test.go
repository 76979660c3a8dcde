package p2p

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/p2p/match"
)

// lowRanks is a transport that reaches only ranks 0 and 1, and counts how often it is closed.
type lowRanks struct {
	*linktest.Fabric
	link.Transport
	closes *atomic.Int32
}

func newLowRanks() lowRanks {
	return lowRanks{Fabric: linktest.NewFabric(short), closes: new(atomic.Int32)}
}

func (l lowRanks) Traits() link.Traits {
	traits := l.Fabric.Traits()
	traits.Name = "low"
	return traits
}

func (l lowRanks) Open(r link.Resources) (_ link.Transport, err error) {
	l.Transport, err = l.Fabric.Open(r)
	return l, err
}

func (lowRanks) Reaches(peer int) bool { return peer < 2 }

func (l lowRanks) Close() error {
	l.closes.Add(1)
	return l.Transport.Close()
}

func openAlone(t *testing.T, providers ...link.Provider) *Endpoint {
	return (&job{t: t}).open(Config{Size: 4, Providers: providers, Neighbours: topologies(t, 4, false)[0]})
}

func TestEachPeerIsReachedAndCountedByTheFirstTransportThatCan(t *testing.T) {
	e := openAlone(t, newLowRanks(), linktest.NewFabric(short))
	for peer, size := range map[int]int{1: 10, 2: 200, 3: 300} {
		send(e.Context(0), peer, 0, source(size))
	}
	want := []Traffic{{"low", 1, shortHeader + 10, 0}, {"fabric", 2, 2*shortHeader + 500, 0}}
	if got := e.Traffic(); !slices.Equal(got, want) {
		t.Errorf("the traffic is %v, want %v", got, want)
	}
	if near, far := e.TransportName(0, 1), e.TransportName(0, 2, 1); near != "low" || far != "fabric" {
		t.Errorf("the ranks need the transports %q and %q", near, far)
	}
}

// unopenable is a provider whose Open fails.
type unopenable struct{ *linktest.Fabric }

func (unopenable) Open(link.Resources) (link.Transport, error) { return nil, errTest }

func TestOpenClosesWhatItHasOpenedIfItFails(t *testing.T) {
	low := newLowRanks()
	if _, err := Open(Config{Size: 2, Providers: []link.Provider{low, unopenable{}}}); !errors.Is(err, errTest) || low.closes.Load() != 1 {
		t.Errorf("Open returns %v, and has closed the first transport %d times", err, low.closes.Load())
	}
}

func TestCloseMayBeCalledManyTimes(t *testing.T) {
	low := newLowRanks()
	e := openAlone(t, low)
	r := recv(e.Context(0), 1, 0, space(1))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if err := e.Close(); err != nil || !r.Done() || low.closes.Load() != 1 {
				t.Errorf("Close returns %v, and the transport has been closed %d times", err, low.closes.Load())
			}
		})
	}
	group.Wait()
}

func TestEverythingFailsAfterClose(t *testing.T) {
	j := newJob(t, options{ranks: 3, rings: true})
	j.checkUsable()
	onDevice := j.buffer(device, content[:short])
	detached := &Request{Peer: match.AnyPeer, Detached: true}
	j.out.Recv(detached, space(1))
	announced := j.send(0, source(long))
	check(t, j.from.Close())
	j.finish(fault.ErrClosed, detached, announced, j.send(0, source(1)), j.send(0, onDevice), send(j.from.Context(1), 2, 0, source(1)))
	j.from.SayClosed(2, 0)
	j.from.SetPeerState(2, Died)
	j.from.DrainAll()
	check(t, j.from.Flush(0, 0, noPoke))
	if j.out.TrySend(1, 0, nil) || j.from.Progress() != Idle || j.from.Traffic()[0].Links != 0 || progressRunning(j.from) {
		t.Error("the endpoint still works, or has a link or a goroutine")
	}
}

func TestEveryCloseWaitsUntilNoBufferIsRead(t *testing.T) {
	j := newPair(t, neighbour)
	s := j.send(0, j.buffer(device, content[:short]))
	l, number := j.lease()
	if !l.Acquire(number) {
		t.Fatal("the lease is not open")
	}
	var group sync.WaitGroup
	for _, closer := range []func(){j.out.Close, j.out.Close, func() { _ = j.from.Close() }} {
		group.Go(func() {
			closer()
			if !s.Done() {
				t.Error("a Close has returned while a neighbour reads the buffer of a send")
			}
		})
	}
	eventually(t, "the endpoint to begin closing", func() bool { return locked(j.from, func() bool { return j.from.closing }) })
	l.Release()
	group.Wait()
}
