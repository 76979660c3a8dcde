package communicator

import (
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/meter/history"
	"github.com/gompirun/gompi/internal/sys/callers"
)

// nearFrames is how many frames a blocking call captures for the flight recorder. Each costs about a nanosecond, and a
// test checks that they reach the program from every public function.
const nearFrames = 5

// recordIssued records a collective that has been given a sequence number, and has no entry yet.
func (c *Comm) recordIssued(args *call.Call, seq uint64) {
	if c.recorder == nil {
		return
	}
	entry, stack := c.recorder.Begin()
	stack.Capture(callers.Depth)
	c.recorder.Issued(entry, c.group, seq, &args.Signature)
}

// recordRefused records a collective that has an entry, and will get no sequence number.
func (c *Comm) recordRefused(args *call.Call) {
	if args.Entry != 0 {
		c.recorder.Refused(args.Entry, c.group, args)
	}
}

// recordWait records that the collective whose turn it is has made no progress for some time.
func (c *Comm) recordWait(seq uint64, waited time.Duration, missing []int) {
	if c.recorder != nil {
		c.recorder.Waited(c.group, seq, waited)
	}
	if len(missing) > 0 {
		c.traced.awaited = c.group.Members[missing[0]]
	}
}

func (c *Comm) recordMessage(verb history.Verb, m *Message, frames int) history.Ticket {
	if c.recorder == nil {
		return history.Ticket{}
	}
	return c.recorder.Message(c.group, history.Message{Verb: verb, Peer: m.Peer, Tag: m.Tag}, frames)
}

// recordCall records a call that is neither a collective nor one message.
func (c *Comm) recordCall(verb history.Verb, frames int) history.Ticket {
	return c.recordMessage(verb, new(Message), frames)
}
