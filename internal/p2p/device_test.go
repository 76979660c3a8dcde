package p2p

import (
	"bytes"
	"errors"
	"fmt"
	"testing"

	"github.com/gompirun/gompi/internal/offload"
)

func TestAMessageArrivesBetweenAnyTwoKindsOfMemory(t *testing.T) {
	kinds := []memory{host, device, managed}
	for _, where := range []placement{remote, neighbour, self} {
		for _, from := range kinds {
			for _, to := range kinds {
				t.Run(route{where, from, to, long}.String(), func(t *testing.T) {
					j := newPair(t, where)
					src, dst := j.buffer(from, content[:long]), j.buffer(to, blank[:long])
					for i, size := range []int{0, 0, 1, 1, maxEager, maxEager + 1, pieceSize, long} {
						j.transfer(src.Range(0, size), dst, long, i%2 == 0)
					}
					j.checkReleased()
				})
			}
		}
	}
}

// moves is what one message has moved.
type moves struct {
	up, down, within int64 // bytes that the device copied
	payload          bool  // the link carried more than headers
	rts, cts         int64 // frames
}

func TestEachRouteMovesTheBytesAsFewTimesAsItCan(t *testing.T) {
	openDevice(t)
	for _, c := range []struct {
		name string
		route
		want moves
	}{
		{"a neighbour copies a short loan", route{neighbour, device, device, short}, moves{within: short, rts: 1, cts: 1}},
		{"a neighbour copies a long loan", route{neighbour, device, device, long}, moves{within: long, rts: 1, cts: 1}},
		{"a neighbour copies a loan to its host memory", route{neighbour, device, host, long}, moves{down: long, rts: 1, cts: 1}},
		{"a rank lends even managed memory to itself", route{self, managed, device, long}, moves{within: long, rts: 1, cts: 1}},
		{"managed memory goes through a lent piece", route{neighbour, managed, device, long}, moves{within: 2 * long, rts: 1, cts: 1}},
		{"pieces for host memory are not lent", route{neighbour, managed, host, long}, moves{down: long, payload: true, rts: 1, cts: 2}},
		{"a short host message is eager", route{remote, host, host, maxEager}, moves{payload: true}},
		{"a long host message is one piece", route{remote, host, host, long}, moves{payload: true, rts: 1, cts: 1}},
		{"a device receives in pieces", route{remote, host, device, long}, moves{up: long, payload: true, rts: 1, cts: 2}},
		{"a short device message to another host is eager", route{remote, device, device, short}, moves{up: short, down: short, payload: true}},
		{"a long one is staged once", route{remote, device, device, long}, moves{up: long, down: long, payload: true, rts: 1, cts: 2}},
	} {
		t.Run(c.name, func(t *testing.T) {
			var s spy
			j := newJob(t, options{where: c.where, capacity: 2 * long, wrap: s.wrap})
			src, dst := j.buffer(c.src, content[:c.size]), j.buffer(c.dst, blank[:c.size])
			before := offload.Default().Counters()
			j.finish(nil, j.send(0, src), j.recv(0, dst))
			after := offload.Default().Counters()
			got := moves{
				after.Up - before.Up, after.Down - before.Down, after.Within - before.Within,
				j.written() > headers, s.frames[rts].Load(), s.frames[cts].Load(),
			}
			if got != c.want || !j.holds(dst, content) {
				t.Errorf("the message is damaged, or has moved %+v, want %+v", got, c.want)
			}
		})
	}
}

// Two pieces may be lent at once when the sender finds that it has no slab to lend.
func TestLongMessagesOfManagedMemory(t *testing.T) {
	const size = lentPieceSize + short
	want := bytes.Repeat(content[:4099], size/4099+1)[:size]
	for lends, expected := range map[bool]moves{true: {within: 2 * size, cts: 2}, false: {up: size, down: size, cts: 4}} {
		var s spy
		j := newJob(t, options{where: neighbour, capacity: 2 * long, wrap: s.wrap})
		if !lends {
			j.from.Exporter = refusingExporter{j.from.Exporter}
		}
		src, dst := j.buffer(managed, want), j.buffer(device, make([]byte, size))
		before := j.device.Counters()
		j.finish(nil, j.send(0, src), j.recv(0, dst))
		after := j.device.Counters()
		got := moves{up: after.Up - before.Up, down: after.Down - before.Down, within: after.Within - before.Within, cts: s.frames[cts].Load()}
		if got != expected || !j.holds(dst, want) {
			t.Errorf("lending %t: the message is damaged, or has moved %+v, want %+v", lends, got, expected)
		}
		j.checkReleased()
	}
}

// refusingExporter names the GPU of a buffer, and exports nothing.
type refusingExporter struct{ Exporter }

func (x refusingExporter) Export(v offload.View) (offload.Ref, bool) {
	ref, _ := x.Exporter.Export(v)
	return offload.Ref{GPU: ref.GPU}, false
}

func TestRecvViaLeavesAHostMessageInHostMemory(t *testing.T) {
	j := newPair(t, neighbour)
	for _, from := range []memory{host, shared, device} {
		for _, size := range []int{short, long} {
			dst, staging := j.buffer(device, blank[:size]), j.buffer(host, blank[:size])
			r := new(Request)
			j.in.RecvVia(r, dst, staging.Bytes())
			j.finish(nil, j.send(0, j.buffer(from, content[:size])), r)
			written, untouched := staging, dst
			if from == device {
				written, untouched = dst, staging
			}
			if r.InView != (from == device) || !j.holds(written, content) || !j.holds(untouched, blank) {
				t.Errorf("%d bytes of %s memory went to the wrong place; InView is %t", size, from, r.InView)
			}
		}
	}
}

func TestStagingIsBoundedHoweverManyMessagesAreOutstanding(t *testing.T) {
	const messages, size = 2000, 200
	for _, route := range []route{{remote, device, device, size}, {neighbour, managed, device, size}, {neighbour, device, device, size}} {
		t.Run(route.String(), func(t *testing.T) {
			j := newJob(t, options{where: route.where, size: largeJob})
			src, dst := j.buffer(route.src, content[:messages*size]), j.buffer(route.dst, blank[:messages*size])
			var requests []*Request
			for i := range messages {
				requests = append(requests, j.send(int64(i), src.Range(i*size, size)))
			}
			for i := messages - 1; i >= 0; i-- {
				requests = append(requests, j.recv(int64(i), dst.Range(i*size, size)))
			}
			j.finish(nil, requests...)
			// The device keeps its streams' slabs. Each of three kinds of slot needs at most depth streams,
			// and each of those two slabs.
			if staging := j.device.Counters().Staging; staging > 3*depth*2*pieceSize || !j.holds(dst, content) {
				t.Errorf("a message is damaged, or staging took %d bytes", staging)
			}
			j.checkReleased()
		})
	}
}

func TestPiecesOverlapUpToTheDepthOfThePipeline(t *testing.T) {
	const size = (depth + 2) * pieceSize
	j := newJob(t, options{capacity: size})
	src, dst := j.buffer(device, content[:size]), j.buffer(device, blank[:size])
	before := j.device.Counters()
	j.fabric.Delay(1, 0)
	s, r := j.send(0, src), j.recv(0, dst)
	j.settle()
	j.fabric.Fill(0, 1)
	j.fabric.Resume(1, 0)
	j.settle()
	if down := j.device.Counters().Down - before.Down; down != depth*pieceSize {
		t.Errorf("while the link took nothing, the sender staged %d bytes, want %d pieces", down, depth)
	}
	resume := j.holdTasks(j.to)
	j.fabric.Resume(0, 1)
	j.until("the pieces to arrive while none is uploaded", func() bool { return j.to.tasks.Load() == depth })
	resume()
	j.finish(nil, s, r)
	if !j.holds(dst, content) {
		t.Error("the message is damaged")
	}
}

func TestPipelinesInBothDirectionsDoNotDeadlock(t *testing.T) {
	const messages = 3 * depth
	for _, where := range []placement{remote, neighbour} {
		j := newPair(t, where)
		src, dst := j.buffer(managed, content[:maxEager+1]), j.buffer(device, blank[:2*messages*(maxEager+1)])
		var requests []*Request
		for i := range 2 * messages {
			c, other := j.endpoints[i%2].Context(0), 1-i%2
			part := dst.Range(i*src.Size(), src.Size())
			requests = append(requests, send(c, other, int64(i/2), src), recv(c, other, int64(messages-1-i/2), part))
		}
		j.finish(nil, requests...)
		for i := range 2 * messages {
			if !j.holds(dst.Range(i*src.Size(), src.Size()), content) {
				t.Errorf("message %d from %s is damaged", i, where)
			}
		}
		j.checkReleased()
	}
}

func TestABufferThatIsFreedMeanwhileStaysUntilItsRequestIsDone(t *testing.T) {
	j := newPair(t, remote)
	src, dst := j.buffer(device, content[:long]), space(long)
	s := j.send(0, src)
	check(t, offload.Free(src))
	j.finish(nil, s, j.recv(0, dst))
	if !j.holds(dst, content) {
		t.Error("the message is damaged")
	}
}

// The emulated device fails a copy that goes beyond an allocation.
func TestAnErrorOfTheDeviceFailsItsContextAndNotTheLink(t *testing.T) {
	for _, size := range []int{short, long} {
		for _, sender := range []bool{false, true} {
			t.Run(fmt.Sprintf("%d bytes, in the sender: %t", size, sender), func(t *testing.T) {
				j := newPair(t, remote)
				bad := j.buffer(device, blank[:1]).Range(0, size)
				var failed, bystander *Request
				if sender {
					bystander, failed = recv(j.out, 1, 1, space(1)), j.send(0, bad)
					j.recv(0, space(size))
				} else {
					bystander, failed = j.recv(1, space(1)), j.recv(0, bad)
					j.send(0, source(size))
				}
				j.await(failed, bystander)
				for _, r := range []*Request{failed, bystander} {
					if d := new(DeviceError); !errors.As(r.Err, &d) || !errors.Is(r.Err, d.Err) || r.Err.Error() != d.Err.Error() {
						t.Errorf("the error %v is not the device's", r.Err)
					}
				}
				j.useContext(1)
				j.checkUsable()
			})
		}
	}
}

func TestAMessageThatHasPassedWholeSurvivesThePeer(t *testing.T) {
	for _, size := range []int{short, maxEager + 1} {
		t.Run(fmt.Sprintf("%d bytes are still being uploaded", size), func(t *testing.T) {
			j := newPair(t, remote)
			dst := j.buffer(device, blank[:size])
			s, r := j.send(0, source(size)), j.recv(0, dst)
			j.fabric.Delay(0, 1) // the bytes that follow an RTS
			j.finish(nil, s)
			resume := j.holdTasks(j.to)
			j.fabric.Resume(0, 1)
			check(t, j.from.Close())
			j.until("the fin", func() bool { return j.to.PeerState(0) == Left })
			resume()
			j.finish(nil, r)
			if !j.holds(dst, content) {
				t.Error("the message is damaged")
			}
		})
	}
	t.Run("the sender is still giving back its stream", func(t *testing.T) {
		j := newPair(t, neighbour)
		s, r := j.send(0, j.buffer(managed, content[:short])), j.recv(0, j.buffer(device, blank[:short]))
		j.fabric.Delay(0, 1)
		j.settle()
		j.fabric.Delay(1, 0)
		j.fabric.Resume(0, 1)
		j.finish(nil, r)
		resume := j.holdTasks(j.from)
		j.fabric.Resume(1, 0)
		check(t, j.to.Close())
		j.until("the fin", func() bool { return j.from.PeerState(1) == Left })
		resume()
		j.finish(nil, s)
	})
}

// The link to rank 2 takes nothing more once that rank has announced a long message, and has asked for one.
func TestAStoppedPeerDoesNotHoldUpTheStagingOfOthers(t *testing.T) {
	const size = (depth + 1) * pieceSize
	j := newJob(t, options{ranks: 3})
	stopped := j.endpoints[2]
	held := []*Request{
		send(stopped.Context(0), 1, 0, source(size)), send(j.in, 2, 0, j.buffer(device, content[:size])),
		recv(stopped.Context(0), 1, 0, j.buffer(device, blank[:size])),
	}
	j.until("the sends to be matched", func() bool { return locked(j.to, func() bool { return j.to.slots[outbound].used > 0 }) })
	j.fabric.Fill(1, 2)
	held = append(held, recv(j.in, 2, 0, j.buffer(device, blank[:size])))
	j.settle()
	if in, out := locked(j.to, func() int { return j.to.slots[inbound].used }), locked(j.to, func() int { return j.to.slots[outbound].used }); in != depth || out != depth {
		t.Fatalf("the stopped peer holds %d inbound and %d outbound slots", in, out)
	}
	dst := j.buffer(device, blank[:long])
	j.finish(nil, j.send(0, source(long)), j.recv(0, dst))
	back := make([]byte, long)
	j.finish(nil, send(j.in, 0, 0, dst), recv(j.out, 1, 0, offload.BytesView(back)))
	if !bytes.Equal(back, content[:long]) {
		t.Error("the message is damaged")
	}
	j.fabric.Resume(1, 2)
	j.finish(nil, held...)
	j.checkReleased()
}
