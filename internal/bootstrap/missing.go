package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/wire"
)

// timeoutReplyWait is how long past its deadline a rank waits to hear who is missing.
const timeoutReplyWait = 2 * time.Second

// MissingError reports the ranks that start-up waited for until a deadline.
type MissingError struct {
	Ranks []int // ascending
	Stuck bool  // they did join, and fell silent after that
}

func (e *MissingError) Error() string {
	if e.Stuck {
		return "start-up timed out: " + ranklist.Phrase(e.Ranks) + " called Init, and then stopped answering"
	}
	return "start-up timed out: " + ranklist.Phrase(e.Ranks) + " never came"
}

func (e *MissingError) Unwrap() error { return context.DeadlineExceeded }

// A roll is a byte that is 1 if all ranks have joined, and then a bit for each rank, set if
// it is missing.
func missingSetSize(size int) int { return 1 + (size+7)/8 }

// missingSet marks the ranks that have not joined, or if all have, those not in the current
// round. The caller holds h.mu, as for the hub's other methods here.
func (h *Hub) missingSet() []byte {
	roll, stuck := make([]byte, missingSetSize(len(h.members))), h.joined == len(h.members)
	if stuck {
		roll[0] = 1
	}
	for rank, m := range h.members {
		if m.conn == nil || stuck && m.record == nil {
			roll[1+rank/8] |= 1 << (rank % 8)
		}
	}
	return roll
}

// decodeMissingSet returns nil unless the roll is well formed and marks a rank.
func decodeMissingSet(roll []byte, size int) *MissingError {
	if len(roll) != missingSetSize(size) || roll[0] > 1 {
		return nil
	}
	missing := &MissingError{Stuck: roll[0] == 1}
	for rank := range size {
		if roll[1+rank/8]&(1<<(rank%8)) != 0 {
			missing.Ranks = append(missing.Ranks, rank)
		}
	}
	if len(missing.Ranks) == 0 {
		return nil
	}
	return missing
}

func missingError(roll []byte, size int) error {
	if missing := decodeMissingSet(roll, size); missing != nil {
		return missing
	}
	return fmt.Errorf("%w: a bad roll of missing ranks", wire.ErrMalformed)
}

// missingSetOnce returns the roll, once per job, if a round is waiting.
func (h *Hub) missingSetOnce() []byte {
	if h.warned || h.arrived == 0 {
		return nil
	}
	h.warned = true
	return h.missingSet()
}

// failRound fails the current round and all later ones, so that every rank names the missing,
// and not the one whose deadline came first. A rank that is not waiting has its answer.
func (h *Hub) failRound(rank int) {
	if h.members[rank].record == nil {
		return
	}
	h.missing = h.missingSet()
	answer := newMessage(kindMissing, h.missing).Encode()
	for r := range h.members {
		if h.members[r].record != nil {
			h.members[r].record = nil
			h.send(r, answer)
		}
	}
}

// reportTimeout has the hub end the round that has outlasted ctx, and returns the round's answer.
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

// Late names the ranks that the current round waits for. Only the first rank of a job to
// ask is told, and the others get the empty string.
func (c *Client) Late() string {
	if missing := decodeMissingSet(c.notify(message{Kind: kindWhoIsMissing}).Body, c.size); missing != nil {
		return ranklist.Phrase(missing.Ranks)
	}
	return ""
}
