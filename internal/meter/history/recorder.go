// Package history is a rank's flight recorder, which always keeps its latest calls, and the comparison that
// finds where the histories of several ranks part.
//
// A Recorder's methods may run concurrently. It keeps no caller's buffer, and reads the clock only for a call that waits.
package history

import (
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/communicator/group"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/callers"
)

// Messages have a ring of their own, so that many of them do not push the collectives out.
const (
	keptCollectives = 64
	keptMessages    = 4
)

// Recorder holds a rank's latest calls. The zero value is ready.
//
// A lock or atomic stores would cost a short call more than the rest of the recording, so entries are written and read
// with plain accesses, which the race detector is told to leave alone.
//
// Invariant: every field of an entry is at most a word, or is an array of words or bytes, so a reader never gets an invalid
// pointer. An entry's number is written last, and a reader discards an entry whose place has been taken again. Only a
// processor that reorders stores can give it one that is half written, and that spoils one line of a report.
type Recorder struct {
	collectiveCount, messageCount atomic.Uint64
	collectives                   [keptCollectives]collective
	messages                      [keptMessages]message
}

type entry struct {
	number uint64 // among the calls of its ring, from 1
	group  *group.Group
	waited time.Duration
	stack  callers.Stack
}

type collective struct {
	seq       uint64 // 0 if the call has been refused
	signature call.Signature
	entry
}

type message struct {
	Message
	after        uint64        // the number of the collective before it
	waitingSince time.Duration // 0 unless it is parked
	entry
}

// Begin reserves the entry of a collective, and returns its number and the stack that the caller is to capture. Issued or
// Refused completes it.
//
//go:norace
func (r *Recorder) Begin() (number uint64, stack *callers.Stack) {
	number = r.collectiveCount.Add(1)
	return number, &r.collectives[number%keptCollectives].stack
}

// Issued completes the entry of a collective that has been given a sequence number.
//
//go:norace
func (r *Recorder) Issued(number uint64, g *group.Group, seq uint64, signature *call.Signature) {
	c := &r.collectives[number%keptCollectives]
	c.group, c.seq, c.waited = g, seq, 0
	c.signature.Set(signature)
	c.number = number
}

// Refused completes the entry of a collective that has bad arguments.
func (r *Recorder) Refused(number uint64, g *group.Group, args *call.Call) {
	signature := args.BareSignature()
	r.Issued(number, g, 0, &signature)
}

// Waited records that a collective has made no progress for some time.
//
//go:norace
func (r *Recorder) Waited(g *group.Group, seq uint64, waited time.Duration) {
	for i := range r.collectives {
		if c := &r.collectives[i]; c.group == g && c.seq == seq {
			c.waited = max(c.waited, waited)
		}
	}
}

// Ticket identifies a message that has been recorded. The zero Ticket stands for none.
type Ticket struct {
	entry  *message
	number uint64
}

// Message records a call that is not a collective. It captures so many frames, of which the first is its own.
//
//go:norace
func (r *Recorder) Message(g *group.Group, m Message, frames int) Ticket {
	number := r.messageCount.Add(1)
	e := &r.messages[number%keptMessages]
	e.stack.Capture(frames)
	e.group, e.Message, e.after, e.waited, e.waitingSince = g, m, r.collectiveCount.Load(), 0, 0
	e.number = number
	return Ticket{e, number}
}

// Parks records that the call's wait has become long.
//
//go:norace
func (t Ticket) Parks() {
	if e := t.entry; e != nil && e.number == t.number {
		e.waitingSince = backoff.Now()
	}
}

// Resumes records the end of that wait.
//
//go:norace
func (t Ticket) Resumes() {
	if e := t.entry; e != nil && e.number == t.number && e.waitingSince != 0 {
		e.waited, e.waitingSince = backoff.Now()-e.waitingSince, 0
	}
}

// latestCollectives returns copies of the entries, the oldest first, and how many there have been.
//
//go:norace
func (r *Recorder) latestCollectives() (latest []collective, count uint64) {
	count = r.collectiveCount.Load()
	for number := count - min(count, keptCollectives) + 1; number <= count; number++ {
		if c := &r.collectives[number%keptCollectives]; c.number == number {
			copied := *c
			if r.collectiveCount.Load() < number+keptCollectives {
				latest = append(latest, copied)
			}
		}
	}
	return latest, count
}

// messagesAfter returns copies of the entries that follow a collective, the oldest first.
//
//go:norace
func (r *Recorder) messagesAfter(collective uint64) (latest []message) {
	count := r.messageCount.Load()
	for number := count - min(count, keptMessages) + 1; number <= count; number++ {
		if m := &r.messages[number%keptMessages]; m.number == number && m.after >= collective {
			copied := *m
			if r.messageCount.Load() < number+keptMessages {
				latest = append(latest, copied)
			}
		}
	}
	return latest
}
