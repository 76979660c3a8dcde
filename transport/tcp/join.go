package tcp

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// A rank that dials a stripe sends stripeMark in place of a generation, and then a joinRequest. The peer answers with
// one byte: 0 to refuse, or how many stripes may be dialled at once.
const stripeMark link.Generation = math.MaxUint32

type joinRequest struct {
	Generation link.Generation
	Serial     uint32 // it is higher than that of any earlier dial for the slot
	Slot       uint8
}

var errStripeRefused = errors.New("the peer has refused")

// linkID names one link of a transport.
type linkID struct {
	peer       int
	generation link.Generation
}

// joins passes new stripes from the goroutines that make them to their link.
type joins struct {
	leadOffered atomic.Bool // offered has a lead; Read checks that without the lock

	mu       sync.Mutex
	closed   bool
	offered  [slots]*socket // those that the peer has dialled
	serials  [slots]uint32
	dialled  []*outStripe
	dialling bool
}

// offer answers the peer's dial, and keeps s until the link takes it. It replaces a stripe that the peer gave up
// before using it. It reports false if s is not wanted.
func (j *joins) offer(r joinRequest, s *socket, answer byte) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed || r.Slot >= slots || r.Serial <= j.serials[r.Slot] {
		return false
	}
	if old := j.offered[r.Slot]; old != nil {
		closeStripe(old)
	}
	j.offered[r.Slot], j.serials[r.Slot] = s, r.Serial
	if r.Slot == leadSlot {
		j.leadOffered.Store(true)
		s.poller.Wake() // a rank that sleeps must watch this socket too
	}
	_, _ = s.Write([]byte{answer}, nil) // the socket is empty, and the peer notices if it has failed
	return true
}

// take returns the stripe that the peer has dialled for a slot, or nil.
func (j *joins) take(slot uint8) *socket {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.offered[slot]
	j.offered[slot] = nil
	if slot == leadSlot {
		j.leadOffered.Store(false)
	}
	return s
}

func (j *joins) add(s *outStripe) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.closed {
		closeStripe(s.socket)
		return
	}
	j.dialled = append(j.dialled, s)
}

func (j *joins) setDialling(dialling bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.dialling = dialling
}

// collect returns the stripes that this rank has dialled since the last call, and whether more may come.
func (j *joins) collect() (dialled []*outStripe, more bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	dialled, j.dialled = j.dialled, nil
	return dialled, j.dialling
}

// close closes the stripes that the link has not taken, and those that come later.
func (j *joins) close() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, s := range j.offered {
		if s != nil {
			closeStripe(s)
		}
	}
	for _, s := range j.dialled {
		closeStripe(s.socket)
	}
	j.closed, j.offered, j.dialled = true, [slots]*socket{}, nil
}

// dialStripes dials a stripe for each of some slots: one alone, and then several at a time. It stops at the first
// that fails.
func (t *socketTransport) dialStripes(ctx context.Context, id linkID, j *joins, serial uint32, free []uint8) {
	defer j.setDialling(false)
	dial := func(slot uint8) (int, error) {
		s, parallel, err := t.dialStripe(ctx, id.peer, joinRequest{id.generation, serial, slot})
		if err == nil {
			j.add(&outStripe{socket: s, slot: slot, weight: 1})
		}
		return parallel, err
	}
	parallel, err := dial(free[0])
	if err == nil {
		others, stopped := errgroup.WithContext(ctx)
		others.SetLimit(min(parallel, t.spareDescriptors().parallelDials(t.Size)))
		for _, slot := range free[1:] {
			others.Go(func() (err error) {
				if stopped.Err() == nil {
					_, err = dial(slot)
				}
				return err
			})
		}
		err = others.Wait()
	}
	if err != nil && ctx.Err() == nil {
		t.Logger.Debug("could not open another socket", "peer", id.peer, "error", err)
	}
}

// dialStripe returns a stripe that the peer has accepted, and its answer.
func (t *socketTransport) dialStripe(ctx context.Context, peer int, r joinRequest) (*socket, int, error) {
	c, err := t.Network.Dial(ctx, peer)
	if err != nil {
		return nil, 0, err
	}
	defer c.Close()
	defer guard.CloseWhenDone(ctx, c)()
	hello := struct {
		Mark    link.Generation
		Request joinRequest
	}{stripeMark, r}
	if err := binary.Write(c, binary.BigEndian, hello); err != nil {
		return nil, 0, err
	}
	var answer [1]byte
	if _, err := io.ReadFull(c, answer[:]); err != nil {
		return nil, 0, err
	}
	if answer[0] == 0 {
		return nil, 0, errStripeRefused
	}
	s, err := t.newStripe(c)
	if err != nil {
		return nil, 0, err
	}
	limitQueue(s.fd, maxQueued)
	return s, int(answer[0]), nil
}

// acceptStripe answers a connection that has begun with stripeMark. The peer takes one that is closed without an
// answer as refused.
func (t *socketTransport) acceptStripe(peer int, c net.Conn) {
	var r joinRequest
	if c.SetReadDeadline(time.Now().Add(generationWait)) != nil || binary.Read(c, binary.BigEndian, &r) != nil || c.SetReadDeadline(time.Time{}) != nil {
		return
	}
	t.handshakes.awaitEarlier(peer, r.Generation+1) // the peer may have got its end of the link first
	t.mu.Lock()
	j := t.links[linkID{peer, r.Generation}]
	t.mu.Unlock()
	if j == nil || t.options.Sockets == 1 {
		_, _ = c.Write([]byte{0})
		return
	}
	s, err := t.newStripe(c)
	if err != nil {
		t.Logger.Debug("could not accept another socket", "peer", peer, "error", err)
		return
	}
	if !j.offer(r, s, byte(t.spareDescriptors().parallelDials(t.Size))) {
		closeStripe(s)
	}
}
