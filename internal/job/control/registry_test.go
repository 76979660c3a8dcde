package control

import (
	"testing"

	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/fault"
)

func TestARankRepliesForEachContextWhetherItMayStillMakeIt(t *testing.T) {
	ranks := newRanks(t, 2)
	r, asker := ranks[1], ranks[0]
	made, failed, unknown := asker.NewContext(), asker.NewContext(), asker.NewContext()
	doneMade, doneFailed := r.Expect(made), r.Expect(failed)
	asker.expectPingReply(t, 1, failed, ack)
	asker.expectPingReply(t, 1, unknown, commClosed)

	doneFailed()
	asker.expectPingReply(t, 1, failed, commClosed)
	asker.expectPingReply(t, 1, made, ack)

	w := r.Register(group.New("child", made, []int{0, 1}, 1), new(fakeComm))
	doneMade()
	asker.expectPingReply(t, 1, made, ack)
	w.Close()
	asker.expectPingReply(t, 1, made, commClosed)
}

func TestAFaultThatComesBeforeItsCommunicatorIsKept(t *testing.T) {
	ranks := newRanks(t, 2)
	context := ranks[0].NewContext()
	defer ranks[1].Expect(context)()
	ranks[0].request(1, message{kind: commBroken, context: context, body: fault.Lost(0, 0, fault.Died).Encode()})
	var comm fakeComm
	ranks[1].Register(group.New("child", context, []int{0, 1}, 1), &comm)
	if cause := comm.Cause(); cause == nil || cause.Rank != 0 {
		t.Errorf("the cause is %v", cause)
	}
}
