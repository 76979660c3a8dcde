package shm

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/p2p/link/linktest"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

func linkedPair(t *testing.T) (a, b *ringLink, ranks [2]*linktest.Rank) {
	ranks = linktest.TwoRanks(t, false)
	x, y := linktest.Connected(t, ranks, provider{})
	return x.Link.(*ringLink), y.Link.(*ringLink), ranks
}

// pass sends a record and discards it, and returns where its body was.
func pass(t *testing.T, from, to *ringLink, size int) (inBlock bool, block uint8) {
	t.Helper()
	if !from.WriteRecord([]byte("head"), make([]byte, size)) {
		t.Fatal("the link is full")
	}
	to.Peek()
	h := to.reading
	to.Discard(len("head") + size)
	return h.inBlock() == size, h.block()
}

func TestAReplyUsesTheBlockThatWasJustRead(t *testing.T) {
	a, b, _ := linkedPair(t)
	_, first := pass(t, a, b, blockFrom)
	for range 5 {
		a, b = b, a
		if inBlock, block := pass(t, a, b, 1000); !inBlock || block != first {
			t.Fatalf("the reply was in a block: %t; that was %d, and not %d", inBlock, block, first)
		}
	}
}

func TestMessagesThatGoOneWayUseTheRingOnceTheBlocksAreGone(t *testing.T) {
	a, b, _ := linkedPair(t)
	for i := range 3 * blocksPerRank {
		if inBlock, _ := pass(t, a, b, 1000); inBlock != (i < blocksPerRank) {
			t.Errorf("message %d was in a block: %t", i, inBlock)
		}
	}
}

func TestAnExchangeRefillsEachBlockAndLeavesTheRingAlone(t *testing.T) {
	const blocks = 10
	a, b, _ := linkedPair(t)
	ends := [2]*ringLink{a, b}
	sent := [2][]byte{bytes.Repeat([]byte("from a, "), blocks*maxBlockSize/8), bytes.Repeat([]byte("from b. "), blocks*maxBlockSize/8)}
	got := [2][]byte{make([]byte, len(sent[1])), make([]byte, len(sent[0]))}
	var read, written [2]int
	for i, l := range ends {
		written[i] = l.WritePaced(nil, sent[i])
	}
	for range blocks {
		for i, l := range ends {
			l.Peek()
			r, w := l.Exchange(got[i][read[i]:], false, nil, sent[i][written[i]:])
			read[i], written[i] = read[i]+r, written[i]+w
		}
	}
	for i, l := range ends {
		if !bytes.Equal(got[i], sent[1-i]) || l.refilled != (blocks-1)*maxBlockSize || l.out.position != blocks*linePair {
			t.Errorf("end %d has refilled %d bytes and put %d in the ring, or its bytes are damaged", i, l.refilled, l.out.position)
		}
	}
}

func TestAPacedWriterWaitsForABlockUntilThePeerKeepsThemAll(t *testing.T) {
	a, b, ranks := linkedPair(t)
	body := make([]byte, maxBlockSize)
	for range blocksPerRank {
		a.WritePaced(nil, body)
	}
	for range blocksPerRank {
		if n := a.WritePaced(nil, body); n != 0 {
			t.Fatalf("%d bytes were written without a block", n)
		}
		a.Watch(true)
		if ranks[0].Poller.Sleep(backoff.For(time.Millisecond)) {
			t.Fatal("a writer that waits for a block does not sleep")
		}
		if n, err := b.Read(body, nil); n != len(body) {
			t.Fatal(n, err)
		}
	}
	a.bells.poller.Add(a.bells.socket, false)
	if !ranks[0].Poller.Sleep(backoff.For(time.Minute)) || a.WritePaced(nil, body) == 0 {
		t.Error("the writer is not woken, or does not go on in the ring")
	}
}

func TestAMalformedRecordIsAnError(t *testing.T) {
	for name, h := range map[string]recordHeader{
		"past the end of the ring":    headerOf(defaultRingSize, 0, 0),
		"past the end of its block":   headerOf(0, maxBlockSize+1, 0),
		"in a block of the reader":    headerOf(0, 100, blocksPerRank),
		"in a block that is not ours": headerOf(0, 100, 2*blocksPerRank),
		"empty":                       headerOf(0, 0, 1),
	} {
		a, b, _ := linkedPair(t)
		a.out.publish(h)
		if _, err := b.Read(make([]byte, 8), nil); !errors.Is(err, errRecord) {
			t.Errorf("a record %s gave the error %v", name, err)
		}
	}
}
