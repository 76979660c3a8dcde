package p2p

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

func TestLongMessagesThatGoBothWaysAreReadAndWrittenByTurns(t *testing.T) {
	for _, size := range []int{maxEager, 2<<20 + 100} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			j := newJob(t, options{rings: true})
			j.finish(nil, j.send(0, source(0)), j.recv(0, space(0)))
			sent := [2][]byte{content[:size], content[1:][:size]}
			got := [2][]byte{make([]byte, size), make([]byte, size)}
			var all []*Request
			for rank, c := range []*Context{j.out, j.in} {
				out := &Request{Peer: 1 - rank, Paired: recv(c, 1-rank, 0, offload.BytesView(got[rank]))}
				all = append(all, out.Paired, out)
				c.Send(out, offload.BytesView(sent[rank]))
			}
			j.finish(nil, all...)
			if !bytes.Equal(got[0], sent[1]) || !bytes.Equal(got[1], sent[0]) {
				t.Error("a message is damaged")
			}
			// Only the blocks that each rank has at the start are written without reading.
			if steps, want := j.from.Counts().Exchanges+j.to.Counts().Exchanges, 2*(size/maxTurn-2); steps < int64(want) {
				t.Errorf("%d steps both read and wrote, want at least %d", steps, want)
			}
		})
	}
}

func TestTheTurnsOfABodyAreEquallyLong(t *testing.T) {
	for size, want := range map[int][]int{
		20 << 10:   {20 << 10},
		72 << 10:   {36 << 10, 36 << 10},
		64<<10 + 1: {32768, 32769},
		300 << 10:  {60 << 10, 60 << 10, 60 << 10, 60 << 10, 60 << 10},
	} {
		p := peer{sender: sender{body: content[:size]}}
		var turns []int
		for len(p.body) > 0 {
			n := len(p.turn())
			turns, p.body = append(turns, n), p.body[n:]
		}
		if !slices.Equal(turns, want) {
			t.Errorf("%d bytes go in turns of %v, want %v", size, turns, want)
		}
	}
}

func TestOnlyALongMessageIsReadPastTheCache(t *testing.T) {
	for size, want := range map[int]int64{fold.BypassFrom - 1: 0, fold.BypassFrom: fold.BypassFrom} {
		j, got := newJob(t, options{rings: true}), make([]byte, size)
		j.finish(nil, j.send(0, source(size)), j.recv(0, offload.BytesView(got)))
		if !bytes.Equal(got, content[:size]) {
			t.Errorf("the message of %d bytes is damaged", size)
		}
		// The start and the end of each frame are copied with its header or by themselves.
		if bypassed := j.to.Counts().Bypassed; bypassed > want || bypassed < want*9/10 {
			t.Errorf("%d of %d bytes have bypassed the cache", bypassed, size)
		}
	}
}

func TestASendBesideAnIdleReceiveGoesAtOnce(t *testing.T) {
	j := newJob(t, options{rings: true})
	j.finish(nil, j.send(0, source(0)), j.recv(0, space(0)))
	idle := recv(j.out, 1, 9, space(maxEager))
	if s := j.send(1, source(maxEager)); !s.Done() {
		t.Error("the send waits for its receiver")
	}
	j.finish(nil, j.recv(1, space(maxEager)))

	j.finish(nil, send(j.in, 0, 2, source(1)))
	paired := &Request{Peer: 1, Tag: 2, Paired: recv(j.out, 1, 2, space(1))}
	j.out.Send(paired, source(200<<10))
	for range 10 {
		j.from.Progress()
	}
	if !paired.Done() {
		t.Error("a send whose paired receive is done waits for its receiver")
	}
	j.finish(nil, j.recv(2, space(maxEager)), send(j.in, 0, 9, source(1)), idle)
}
