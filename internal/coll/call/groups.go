package call

import (
	"slices"
	"sync"
	"weak"

	"github.com/gompirun/gompi/internal/offload"
)

// keptGroups is more than the buckets into which a training step usually divides its gradients.
const keptGroups = 32

// Groups holds the groups of a communicator's latest blocking calls, so that a call on the same buffers need not check
// and export them again. It keeps none from being collected. The zero value is empty, and it is safe for concurrent use.
type Groups struct {
	mu   sync.Mutex
	idle []weak.Pointer[Group] // the latest comes last
}

// Fuse is Call.Fuse for a call that the caller passes to Keep when it has ended. If a buffer has been freed
// since the group was kept, Check reports that.
func (all *Groups) Fuse(c *Call, dsts, srcs []offload.View) error {
	g := all.take(dsts, srcs)
	if g == nil {
		return c.Fuse(dsts, srcs)
	}
	c.use(g)
	return nil
}

func (all *Groups) take(dsts, srcs []offload.View) *Group {
	all.mu.Lock()
	defer all.mu.Unlock()
	for i, p := range all.idle {
		if g := p.Value(); g != nil && slices.Equal(g.srcs, srcs) && slices.Equal(g.dsts, dsts) {
			all.idle = slices.Delete(all.idle, i, i+1)
			return g
		}
	}
	return nil
}

// Keep keeps the group of a call that has ended, and releases the oldest if there are too many.
func (all *Groups) Keep(c *Call) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.idle) == keptGroups {
		if oldest := all.idle[0].Value(); oldest != nil {
			oldest.Release()
		}
		all.idle = slices.Delete(all.idle, 0, 1)
	}
	all.idle = append(all.idle, weak.Make(c.Group))
}
