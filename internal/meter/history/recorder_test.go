package history

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/p2p/match"
)

func recordBarrier(r *Recorder, g *group.Group, seq uint64) {
	signature := (&call.Call{Kind: coll.Barrier}).BareSignature()
	number, _ := r.Begin()
	r.Issued(number, g, seq, &signature)
}

func texts(calls []Call) (all []string) {
	for _, c := range calls {
		all = append(all, c.Text)
	}
	return all
}

func TestTheRingKeepsTheLatestCollectivesHoweverManyMessagesFollow(t *testing.T) {
	var r Recorder
	world := group.World(0, 2)
	for seq := range uint64(1000) {
		if h := r.Read(nil); h.Complete != (seq <= keptCollectives) {
			t.Fatalf("after %d calls, Complete is %v", seq, h.Complete)
		}
		r.Message(world, Message{Verb: Send}, 1)
		recordBarrier(&r, world, seq+1)
	}
	if h := r.Read(nil); len(h.Messages) != 0 {
		t.Errorf("messages before the last collective are shown: %q", texts(h.Messages))
	}
	r.Waited(world, 999, time.Second)
	for range 1000 {
		r.Message(world, Message{Verb: Send, Peer: 1, Tag: 5}, 1)
	}
	r.Message(world, Message{Verb: Recv, Peer: match.AnyPeer, Tag: match.AnyTag}, 1)
	r.Message(world, Message{Verb: Exchange}, 1)

	h, ok := Decode(r.Read([]uint64{7}).Encode())
	if !ok || len(h.Collectives) != keptCollectives || !slices.Equal(h.Contexts, []uint64{0, 7}) {
		t.Fatalf("the history is %+v", h)
	}
	for i, c := range h.Collectives {
		seq := 1001 - keptCollectives + i
		if c.Text != fmt.Sprintf("barrier #%d on world", seq) || (c.Waited == time.Second) != (seq == 999) {
			t.Errorf("collective %d is %+v", seq, c)
		}
	}
	send := "send to rank 1 on world (tag 5)"
	if got, want := texts(h.Messages), []string{send, send, "recv from any rank on world (any tag)", "exchange on world"}; !slices.Equal(got, want) {
		t.Errorf("the messages are %q, want %q", got, want)
	}
}

func TestOnlyAMessageThatParksIsTimed(t *testing.T) {
	var r Recorder
	world := group.World(0, 2)
	quick, slow := r.Message(world, Message{}, 1), r.Message(world, Message{}, 1)
	quick.Resumes()
	slow.Parks()
	time.Sleep(time.Millisecond)
	during := r.Read(nil).Messages
	slow.Resumes()
	after := r.Read(nil).Messages
	if during[0].Waited != 0 || during[1].Waited <= 0 || after[1].Waited < during[1].Waited || r.Read(nil).Messages[1] != after[1] {
		t.Errorf("during the wait the messages are %+v, and after it %+v", during, after)
	}
}

func TestCallsOfSeveralGoroutinesAreReadInOrder(t *testing.T) {
	var (
		r       Recorder
		writers sync.WaitGroup
	)
	for context := range uint64(3) {
		g := group.New(fmt.Sprint("comm", context), context, []int{0}, 0)
		writers.Go(func() {
			for seq := range uint64(200_000) {
				recordBarrier(&r, g, seq+1)
			}
		})
	}
	for range 200 {
		if h := r.Read(nil); len(h.Collectives) > keptCollectives {
			t.Fatalf("the history has %d collectives", len(h.Collectives))
		}
	}
	writers.Wait()
	h, latest := r.Read(nil), map[uint64]uint64{}
	for _, c := range h.Collectives {
		if before := latest[c.Context]; before >= c.Seq {
			t.Errorf("%s follows #%d", c.Text, before)
		}
		latest[c.Context] = c.Seq
	}
	if len(h.Collectives) < keptCollectives-3 {
		t.Errorf("only %d collectives are left", len(h.Collectives))
	}
}
