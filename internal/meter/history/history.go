package history

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// History is a rank's latest calls, in words. gompirun reads those of programs that were built from other versions, so
// its fields keep their names and meanings.
type History struct {
	Collectives []Call   // the oldest first
	Messages    []Call   // those since the last collective
	Contexts    []uint64 // of the communicators that the rank has, or had in those collectives
	Complete    bool     // it has called no earlier collective
}

// Call is one call of a History.
type Call struct {
	Context, Seq uint64        `json:",omitempty"`
	Text         string        // such as "allreduce #2 on world (1 int, Sum)"
	Site         string        `json:",omitempty"` // the program's file and line
	Waited       time.Duration `json:",omitempty"`
}

// Read returns the rank's history. open has the contexts of its communicators.
func (r *Recorder) Read(open []uint64) History {
	collectives, count := r.latestCollectives()
	h := History{Contexts: slices.Clone(open), Complete: count <= keptCollectives}
	for _, c := range collectives {
		h.Collectives = append(h.Collectives, Call{c.group.Context, c.seq, c.describe(), c.stack.Site(), c.waited})
		h.Contexts = append(h.Contexts, c.group.Context)
	}
	for _, m := range r.messagesAfter(count) {
		if m.waitingSince != 0 {
			m.waited = backoff.Now() - m.waitingSince
		}
		h.Messages = append(h.Messages, Call{Text: m.describe(m.group.Name), Site: m.stack.Site(), Waited: m.waited})
	}
	slices.Sort(h.Contexts)
	h.Contexts = slices.Compact(h.Contexts)
	return h
}

func (c *collective) describe() string {
	if c.seq == 0 {
		return fmt.Sprintf("%s on %s (refused for its arguments)", c.signature.Name(), c.group.Name)
	}
	text := fmt.Sprintf("%s #%d on %s", c.signature.Name(), c.seq, c.group.Name)
	if arguments := c.signature.Describe(); arguments != "" {
		text += " (" + arguments + ")"
	}
	return text
}

// Encode returns the bytes from which Decode makes the same history in another process.
func (h History) Encode() []byte {
	encoded, _ := json.Marshal(h) // it has only numbers and text
	return encoded
}

// Decode undoes Encode, and reports whether the bytes are a history.
func Decode(encoded []byte) (h History, ok bool) {
	err := json.Unmarshal(encoded, &h)
	return h, err == nil
}

func (c Call) String() string {
	if c.Site == "" {
		return c.Text
	}
	return c.Text + " at " + c.Site
}
