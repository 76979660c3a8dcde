package offload

import (
	"fmt"
	"sync"
)

// Claimant is a rank of a job whose ranks are goroutines of this process. Its zero value stands for a rank that is a process.
type Claimant struct {
	Job  uint64 // above 0
	Rank int
}

// claim says which of such ranks has last queued work on a stream that waits for its peers.
type claim struct {
	mu    sync.Mutex
	by    Claimant
	calls int    // that are queuing now
	upTo  uint64 // the stream's latest operation when such a call last returned
}

// Claim calls queue, unless such work of another rank of the same job is still on the stream. That could be waiting for the new work,
// which would never begin.
func (s *Stream) Claim(by Claimant, queue func() error) error {
	if by == (Claimant{}) {
		return queue()
	}
	if err := s.beginClaim(by); err != nil {
		return err
	}
	defer s.endClaim()
	return queue()
}

func (s *Stream) beginClaim(by Claimant) error {
	c := &s.claim
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.by.Job == by.Job && c.by.Rank != by.Rank {
		s.noteProgress()
		if c.calls > 0 || s.synced.Load() < c.upTo {
			return fmt.Errorf("rank %d is using this stream too, and could be waiting for what is queued behind it: "+
				"ranks that are goroutines share the default stream, so give each one from NewStream", c.by.Rank)
		}
	}
	c.by = by
	c.calls++
	return nil
}

func (s *Stream) endClaim() {
	c := &s.claim
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls--
	c.upTo = s.queued.Load()
}
