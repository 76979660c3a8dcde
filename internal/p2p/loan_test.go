package p2p

import (
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// headers is more than the headers of any one message here add up to, and less than a short message.
const headers = 900

// written returns how many bytes rank 0 has written to the receiver's link.
func (j *job) written() int64 {
	return locked(j.from, func() int64 { return j.from.peer(j.receiver).bytesOut })
}

// lease returns the lease under which rank 0 lends in the present context, and its number.
func (j *job) lease() (*shmem.Lease, uint64) {
	l := locked(j.from, func() lease { return j.out.existing(j.receiver).lease })
	return &j.topologies[0].Leases(0)[l.index], l.number
}

func TestSharedMemoryIsCopiedExactlyOnce(t *testing.T) {
	for name, receiver := range map[string]int{"neighbour": 1, "self": 0} {
		t.Run(name, func(t *testing.T) {
			j := newPair(t, neighbour)
			j.receiver = receiver
			j.useContext(0)
			const offset = 24
			all := j.buffer(shared, blank[:offset+fold.BypassFrom])
			src, dst := all.Range(offset, fold.BypassFrom), j.buffer(host, blank)
			j.write(src, content)
			for _, size := range []int{lendFrom - 1, lendFrom, maxEager, maxEager + 1, maxData, maxData + 1, fold.BypassFrom} {
				for _, early := range []bool{false, true} {
					borrowed, written := j.to.Counts().Borrowed, j.written()
					j.transfer(src.Range(0, size), dst, dst.Size(), early)
					borrowed, written = j.to.Counts().Borrowed-borrowed, j.written()-written
					if size >= lendFrom && (borrowed != int64(size) || written > headers) || size < lendFrom && borrowed != 0 {
						t.Errorf("of %d bytes, %d were borrowed and %d went through the link", size, borrowed, written)
					}
				}
			}
			if bypassed := j.to.Counts().Bypassed; bypassed != 2*fold.BypassFrom {
				t.Errorf("%d bytes have bypassed the cache, want those of the two longest messages", bypassed)
			}
			j.checkReleased()
		})
	}
}

func TestOneHalfOfASendrecvIsLentOnlyIfItIsTooLongForTheCache(t *testing.T) {
	for size, want := range map[int]int64{fold.BypassFrom - 1: 0, fold.BypassFrom: fold.BypassFrom} {
		j := newPair(t, neighbour)
		out, dst := &Request{Peer: 1, Paired: recv(j.out, 1, 0, space(1))}, space(size)
		j.out.Send(out, j.buffer(shared, content[:size]))
		j.finish(nil, out, out.Paired, j.recv(0, dst), send(j.in, 0, 0, source(1)))
		if borrowed := j.to.Counts().Borrowed; borrowed != want || !j.holds(dst, content) {
			t.Errorf("%d of %d bytes were borrowed, want %d; the message is whole: %t", borrowed, size, want, j.holds(dst, content))
		}
	}
}

func TestTrafficIncludesWhatIsLent(t *testing.T) {
	j := newPair(t, neighbour)
	j.finish(nil, j.send(0, j.buffer(shared, content[:long])), j.recv(0, space(long)))
	if sent, received := j.from.Traffic()[0].Sent, j.to.Traffic()[0].Received; sent != long+int64(loanHeader) || received != sent {
		t.Errorf("%d bytes were sent and %d received", sent, received)
	}
}

func TestALentShortMessageDoesNotWaitForItsReceive(t *testing.T) {
	j := newPair(t, neighbour)
	src, dst := j.buffer(shared, content[:maxEager]), space(maxEager)
	s := j.send(0, src)
	j.settle()
	if !s.Done() || s.Err != nil {
		t.Fatalf("the send is done: %t, with the error %v", s.Done(), s.Err)
	}
	j.write(src, blank)
	j.finish(nil, j.recv(0, dst))
	if !j.holds(dst, content) {
		t.Error("the receiver got bytes that were written after the send")
	}
}

func TestSharedMemoryArrivesOnADevice(t *testing.T) {
	j := newPair(t, neighbour)
	src, dst := j.buffer(shared, content[:long]), j.buffer(device, blank[:long])
	for _, size := range []int{lendFrom, long} {
		j.transfer(src.Range(0, size), dst, long, false)
		j.transfer(src.Range(0, size), dst, long, true)
	}
	j.checkReleased()
}

func TestALoanThatIsRefusedGoesThroughTheLink(t *testing.T) {
	for _, route := range []route{
		{neighbour, shared, host, lendFrom}, {neighbour, shared, device, lendFrom}, {neighbour, shared, host, long},
		{neighbour, device, device, long}, {neighbour, device, host, long}, {neighbour, managed, device, long},
	} {
		t.Run(route.String(), func(t *testing.T) {
			j := newPair(t, route.where)
			src, dst := j.buffer(route.src, content[:route.size]), j.buffer(route.dst, blank[:route.size])
			// A send that is never matched keeps the lease in use, so that the others lend under it too.
			j.send(1, j.buffer(device, content[:short]))
			l, _ := j.lease()
			l.Revoke()
			for _, early := range []bool{false, true} {
				written := j.written()
				j.transfer(src, dst, route.size, early)
				if written = j.written() - written; written < int64(route.size) || j.to.Counts().Borrowed != 0 {
					t.Errorf("only %d bytes went through the link, or some were borrowed", written)
				}
			}
		})
	}
}

func TestALoanThatIsRevokedInTheMiddleIsAskedForAnew(t *testing.T) {
	j := newPair(t, neighbour)
	dst := space(long)
	s, r := j.send(0, j.buffer(shared, content[:long])), j.recv(0, dst)
	j.until("the first part", func() bool { return j.to.Counts().Borrowed > 0 })
	l, _ := j.lease()
	l.Revoke()
	j.finish(nil, s, r)
	if borrowed := j.to.Counts().Borrowed; borrowed != maxData || !j.holds(dst, content) {
		t.Errorf("%d bytes were borrowed, or the message is damaged", borrowed)
	}
}

func TestAFailedSendEndsOnlyOnceItsLoanIsNotRead(t *testing.T) {
	for name, stopReading := range map[string]func(*job, *shmem.Lease){
		"the reader releases it": func(_ *job, l *shmem.Lease) { l.Release() },
		"the reader is gone":     func(j *job, _ *shmem.Lease) { check(j.t, j.topologies[1].Segment.Close()) },
	} {
		t.Run(name, func(t *testing.T) {
			j := newPair(t, neighbour)
			lent, plain := j.send(0, j.buffer(device, content[:short])), j.send(1, source(long))
			l, number := j.lease()
			if !l.Acquire(number) {
				t.Fatal("the lease is not open")
			}
			j.out.Fail(errTest)
			for range 10 {
				j.from.Progress()
			}
			if lent.Done() || !plain.Done() || l.Valid(number) {
				t.Errorf("the lent send is done: %t, the other: %t, and the lease is valid: %t", lent.Done(), plain.Done(), l.Valid(number))
			}
			stopReading(j, l)
			eventually(t, "the progress goroutine to end the send", lent.Done)
			j.finish(errTest, lent, plain)
			j.checkReleased()
		})
	}
}

// takeAllLeases starts sends that are never matched, each in a context of its own.
func (j *job) takeAllLeases() (sends []*Request) {
	src := j.buffer(device, content[:short])
	for id := range uint64(len(shmem.Leases{})) {
		sends = append(sends, send(j.from.Context(100+id), j.receiver, 0, src))
	}
	if open := j.from.Counts().Leases; open != len(sends) {
		j.t.Fatalf("%d sends have opened %d leases", len(sends), open)
	}
	return sends
}

func TestAMessageArrivesWhenAllLeasesAreTaken(t *testing.T) {
	j := newPair(t, neighbour)
	unmatched := j.takeAllLeases()
	for _, in := range []memory{shared, device, managed} {
		j.transfer(j.buffer(in, content[:long]), j.buffer(device, blank[:long]), long, false)
	}
	for _, s := range unmatched {
		j.from.Cancel(s)
	}
	j.settle()
	j.finish(ErrCancelled, unmatched...)
	j.checkReleased()
}

func TestAMessageToTheRankItselfIsWholeIfALeaseBecomesFreeMeanwhile(t *testing.T) {
	j := newPair(t, self)
	unmatched := j.takeAllLeases()
	dst := j.buffer(device, blank[:long])
	s := j.send(0, j.buffer(device, content[:long]))
	j.from.Cancel(unmatched[0])
	j.finish(ErrCancelled, unmatched[0])
	j.finish(nil, s, j.recv(0, dst))
	if !j.holds(dst, content) {
		t.Error("the message is damaged")
	}
}

func TestTheSendsOfAChannelShareOneLease(t *testing.T) {
	j := newPair(t, neighbour)
	src := j.buffer(shared, content[:long])
	for range 2 * len(shmem.Leases{}) {
		j.send(0, src)
	}
	if open := j.from.Counts().Leases; open != 1 {
		t.Errorf("%d leases are open", open)
	}
}

func TestALentAllocationStaysMappedUntilItIsFreed(t *testing.T) {
	j := newPair(t, neighbour)
	src, dst := j.buffer(device, content[:2*short]), j.buffer(device, blank[:short])
	for _, offset := range []int{0, short} {
		j.finish(nil, j.send(0, src.Range(offset, short)), j.recv(0, dst))
		if mapped := j.to.Imports.Len(); mapped != 1 || !j.holds(dst, content[offset:]) {
			t.Errorf("%d allocations are mapped, or the bytes are not those from offset %d", mapped, offset)
		}
	}
	check(t, offload.Free(src))
	eventually(t, "the allocation to be unmapped", func() bool { return j.to.Imports.Len() == 0 })
}

func TestACopiedLoanIsReceivedEvenIfTheAnswerIsLost(t *testing.T) {
	j := newPair(t, neighbour)
	dst := j.buffer(device, blank[:short])
	j.fabric.Fill(1, 0)
	s, r := j.send(0, j.buffer(device, content[:short])), j.recv(0, dst)
	j.untilAnswering(r)
	j.fabric.Cut(0, 1)
	j.finish(nil, r)
	j.finish(errReset, s)
	if !j.holds(dst, content) {
		t.Error("the message is damaged")
	}
}
