package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/wire"
)

// timeoutReplyWait is how long after its deadline a rank waits to be told which ranks are missing.
const timeoutReplyWait = 2 * time.Second

// MissingError reports the ranks that start-up waited for until a deadline.
type MissingError struct {
	Ranks []int // ascending
	Stuck bool  // the ranks did join, and then stopped answering
}

func (e *MissingError) Error() string {
	if e.Stuck {
		return "start-up timed out: " + ranklist.Phrase(e.Ranks) + " called Init, and then stopped answering"
	}
	return "start-up timed out: " + ranklist.Phrase(e.Ranks) + " never came"
}

func (e *MissingError) Unwrap() error { return context.DeadlineExceeded }

// missingSetSize returns the length of a missing set. Its first byte is 1 if all ranks have joined.
// One bit for each rank follows, which is set if that rank is missing.
func missingSetSize(size int) int { return 1 + (size+7)/8 }

// missingSet returns the set of the ranks that have not joined or, if all have, of those that have
// sent no record for the current round. The caller holds h.mu.
func (h *Hub) missingSet(s *startup) []byte {
	set, stuck := make([]byte, missingSetSize(len(h.members))), s.joined == len(h.members)
	if stuck {
		set[0] = 1
	}
	for rank, m := range h.members {
		if m.startup != s || stuck && m.record == nil {
			set[1+rank/8] |= 1 << (rank % 8)
		}
	}
	return set
}

// decodeMissingSet returns nil if the set is malformed or empty.
func decodeMissingSet(set []byte, size int) *MissingError {
	if len(set) != missingSetSize(size) || set[0] > 1 {
		return nil
	}
	missing := &MissingError{Stuck: set[0] == 1}
	for rank := range size {
		if set[1+rank/8]&(1<<(rank%8)) != 0 {
			missing.Ranks = append(missing.Ranks, rank)
		}
	}
	if len(missing.Ranks) == 0 {
		return nil
	}
	return missing
}

func missingError(set []byte, size int) error {
	if missing := decodeMissingSet(set, size); missing != nil {
		return missing
	}
	return fmt.Errorf("%w: the set of missing ranks is empty or invalid", wire.ErrMalformed)
}

// missingSetOnce returns the missing set the first time that it is called during a round, and nil
// ever after. The caller holds h.mu.
func (h *Hub) missingSetOnce(s *startup) []byte {
	if s.warned || s.arrived == 0 {
		return nil
	}
	s.warned = true
	return h.missingSet(s)
}

// failRound handles a rank's timeout. It fails the current round and all later ones, so that every
// rank reports the missing ranks, and not the rank whose deadline came first. It does nothing if
// that rank's round has been answered meanwhile. The caller holds h.mu.
func (h *Hub) failRound(rank int) {
	if h.members[rank].record == nil {
		return
	}
	s := h.members[rank].startup
	s.missing = h.missingSet(s)
	answer := newMessage(kindMissing, s.missing).Encode()
	for r := range h.members {
		if h.members[r].waitsIn(s) {
			h.members[r].record = nil
			h.send(r, answer)
		}
	}
}

// reportTimeout tells the hub that the deadline of ctx has passed during a round, and returns the
// hub's answer to that round.
func (c *Client) reportTimeout(ctx context.Context) (message, error) {
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeoutReplyWait)
	defer cancel()
	c.notify(message{Kind: kindTimeout})
	reply, err := c.await(grace)
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return reply, err
	case c.dialer.HubInRank0:
		return reply, &MissingError{Ranks: []int{0}, Stuck: true}
	}
	return reply, fmt.Errorf("the launcher does not answer: %w", err)
}

// MissingRanks returns the ranks that the current round is waiting for, as text for a log. Only the first
// rank of a job to ask is told; the others get the empty string.
func (c *Client) MissingRanks() string {
	if missing := decodeMissingSet(c.notify(message{Kind: kindWhoIsMissing}).Body, c.size); missing != nil {
		return ranklist.Phrase(missing.Ranks)
	}
	return ""
}
