package opencl

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// minScratch is the size of the smallest scratch memory.
const minScratch = 1 << 20

// scratch is device memory that one stream uses for one purpose. The stream is in order, so each call may use all of it.
type scratch struct {
	driver.Allocation
	idleAfter uintptr // while it is spare: the event that follows its last use, or 0
}

// spareScratch holds what streams have outgrown, or had when they closed. Their work may still be using it, so it is
// freed only when the device closes.
type spareScratch struct {
	mu  sync.Mutex
	all []scratch
}

// reserve makes x at least so large, and returns its address. The caller holds the stream's lock.
func (s *stream) reserve(c *call, x *scratch, size int) driver.Addr {
	if size <= x.Size || c.err != nil {
		return x.Addr
	}
	s.retire(c, x)
	*x = s.device.spare.take(c, size)
	if x.Size == 0 && c.err == nil {
		x.Allocation, c.err = s.device.Alloc(driver.DeviceMemory, max(1<<bits.Len(uint(size-1)), minScratch))
	}
	return x.Addr
}

// retire makes x spare.
func (s *stream) retire(c *call, x *scratch) {
	if x.Size == 0 {
		return
	}
	if s.latest != 0 && status(c.invoke(clRetainEvent, s.latest)) == success {
		x.idleAfter = s.latest
	}
	spare := &s.device.spare
	spare.mu.Lock()
	defer spare.mu.Unlock()
	spare.all, *x = append(spare.all, *x), scratch{}
}

// take removes scratch memory that is large enough and idle. If there is none, the result is empty.
func (spare *spareScratch) take(c *call, size int) scratch {
	spare.mu.Lock()
	defer spare.mu.Unlock()
	i := slices.IndexFunc(spare.all, func(x scratch) bool {
		query := begin()
		idle := x.Size >= size && isComplete(query, x.idleAfter)
		return query.end() == nil && idle // the failure is another stream's
	})
	if i < 0 {
		return scratch{}
	}
	taken := spare.all[i]
	spare.all = slices.Delete(spare.all, i, i+1)
	c.release(clReleaseEvent, taken.idleAfter)
	return scratch{Allocation: taken.Allocation}
}

func (spare *spareScratch) free(c *call, d *device) {
	for _, x := range spare.all {
		if x.idleAfter != 0 {
			c.in[0] = x.idleAfter
			c.invoke(clWaitForEvents, 1, ref(&c.in)) // it fails only if the work has, which then is over too
			c.release(clReleaseEvent, x.idleAfter)
		}
		c.fail(d.Release(x.Allocation))
	}
	spare.all = nil
}
