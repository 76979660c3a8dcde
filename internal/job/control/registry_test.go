package control

import (
	"testing"

	"github.com/gompirun/gompi/internal/communicator/group"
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
