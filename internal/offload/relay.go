package offload

import (
	"cmp"
	"context"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// HostFunc is work that runs on the host in a stream's order. Later work on the
// stream waits for it. It may wait for other processes, and makes no call of the driver but Poll.
type HostFunc interface {
	// Call is made once for each time that the work is queued, also if the stream has failed meanwhile. An error
	// fails the stream. r is valid until Call returns.
	Call(r *Relay, streamFailure error) error
}

// Staging says how device memory passes through pinned slabs while a host function runs. It has blocks, and step i
// covers the bytes from i*step up to (i+1)*step of each, where a destination's step may be longer than a source's. It does
// not change once it is in use.
type Staging struct {
	step, dstStep, steps int
	blocks               []stagedBlock
	slabSize             int
	guarded              bool
	mixed                bool // some block is a list that also has parts on the host
}

type stagedBlock struct {
	src, dst View
	at, step int // in a slab

	// These are for a guarded staging, and only kernels access them.
	kernel     *fold.Kernel // not nil if the block starts as the partial results of srcs
	srcs, dsts []View
}

// NewStaging returns a staging that has no blocks yet. Both steps are positive.
func NewStaging(step, dstStep int) *Staging { return &Staging{step: step, dstStep: dstStep, steps: 1} }

// Add adds a block that starts as a copy of src, and is copied to dst afterwards. Either
// is left out unless it is on a device. If both are, they have one size and one step.
func (g *Staging) Add(dst, src View) {
	b := stagedBlock{step: g.step}
	if src.OnDevice() {
		b.src = src
	}
	if dst.OnDevice() {
		b.dst, b.step = dst, g.dstStep
	}
	g.mixed = g.mixed || hasHostParts(b.src) || hasHostParts(b.dst)
	g.add(b, max(b.src.size, b.dst.size))
}

func hasHostParts(v View) bool { return v.IsList() && v.owner.list.hasHost }

func (g *Staging) add(b stagedBlock, size int) {
	const align = 256
	b.at = g.slabSize
	g.blocks, g.slabSize = append(g.blocks, b), g.slabSize+roundUp(min(size, b.step), align)
	g.steps = max(g.steps, (size+b.step-1)/b.step)
}

// Step returns the bytes of each block that a step covers. In a block of partial results, it covers as many elements.
func (g *Staging) Step() int { return g.step }

func (g *Staging) slabBytes() int { return g.slabSize * min(depth, g.steps) }

// noStaging is for a host function whose operands are all on the host.
var noStaging = NewStaging(1, 1)

// Relay is the host's end of the device work that was queued with a host function. That work has steps. The device
// marks the start of each, and is later held until the host has released it.
type Relay struct {
	*Staging
	slabs                View
	stream               *Stream
	reached, completed   streamWord
	firstMark, firstHold uint32 // the values of those words before the first step
	steps                int    // with those of a guard
	guard                driver.Guard
	abort                *atomic.Uint32 // of the guard
	filled, emptied      int            // the steps whose host parts have been copied to their slab, and from it
}

// Ready reports whether the device has reached a step, whose sources are then in its slab. It returns an error
// if the device never will. Blocks in host memory may go on past the last step.
func (r *Relay) Ready(step int) (bool, error) {
	ready, err := r.hasReached(min(step+r.lead(), r.steps-1-r.lead()))
	for ; ready && r.mixed && r.filled <= step; r.filled++ {
		_ = r.eachCopy(r.filled, true, copyHostParts) // cannot fail
	}
	return ready, err
}

func (r *Relay) hasReached(mark int) (bool, error) {
	if int32(r.reached.signalled()-r.firstMark) <= int32(mark) {
		return false, r.stream.failed()
	}
	hostOrder.Add(1)
	return true, nil
}

// Await waits until a step is Ready.
func (r *Relay) Await(step int) error { return poll(context.Background(), relayStep{r, step}) }

type relayStep struct {
	relay *Relay
	step  int
}

func (s relayStep) Done() (bool, error) { return s.relay.Ready(s.step) }

// Release lets the device go on with the steps before this one. The last is released when the host function has
// returned.
func (r *Relay) Release(steps int) {
	r.empty(steps)
	hostOrder.Add(1)
	r.completed.store(r.firstHold + uint32(min(steps+r.lead(), r.steps-1)))
}

// empty copies the results of the steps before this one to the parts of lists that are on the host. For the last steps,
// the caller of the host function does that once it has succeeded.
func (r *Relay) empty(steps int) {
	for ; r.mixed && r.emptied < steps; r.emptied++ {
		_ = r.eachCopy(r.emptied, false, copyHostParts) // cannot fail
	}
}

func copyHostParts(dst, src View) error {
	if !hasHostParts(dst) && !hasHostParts(src) {
		return nil
	}
	for to, from := range pairs(dst, src) {
		if !to.OnDevice() && !from.OnDevice() {
			CopyOnHost(to, from, false)
		}
	}
	return nil
}

// Launches reports whether kernels were queued with the host function.
func (r *Relay) Launches() bool { return r.steps != r.Staging.steps }

// Launch lets the kernels run that were queued with the host function, and waits for them.
func (r *Relay) Launch() error {
	r.abort.Store(0)
	r.Release(1)
	return r.Await(1)
}

// Part returns the slab's memory for size bytes of a block from an offset on, which lie within one step.
func (r *Relay) Part(block, offset, size int) View {
	if size == 0 {
		return View{}
	}
	b := &r.blocks[block]
	return r.slabs.Range(offset/b.step%depth*r.slabSize+b.at+offset%b.step, size)
}

// OnHost returns the memory in which the host finds v, which is the part of a block from an offset on.
func (r *Relay) OnHost(v View, block, offset int) View {
	if !v.OnDevice() {
		return v
	}
	return r.Part(block, offset, v.size)
}

// queue queues the device's end of a relay that stages. hold queues a wait for a value of completed.
func (r *Relay) queue(hold func(completed uint32) error) (err error) {
	s, lead, steps := r.stream, r.lead(), r.Staging.steps
	signal := func(mark int) error { return s.drv.Signal(r.reached.addr, r.firstMark+uint32(mark+1)) }
	await := func(mark int) error { return hold(r.firstHold + uint32(mark+1)) }
	if r.guarded {
		err = cmp.Or(signal(0), await(0))
	}
	for i := 0; i < steps+depth-1 && err == nil; i++ {
		if i < steps {
			if err = cmp.Or(r.copyStep(i, true), r.foldStep(i)); err == nil {
				err = signal(lead + i)
			}
		}
		if old := i - (depth - 1); old >= 0 && err == nil {
			if err = await(lead + old); err == nil {
				err = cmp.Or(r.copyStep(old, false), r.spreadStep(old))
			}
		}
	}
	if r.guarded && err == nil {
		err = cmp.Or(signal(r.steps-1), await(r.steps-1))
	}
	return err
}

// copyStep queues the copies of a step's sources to its slab, or else of its destinations from there.
func (r *Relay) copyStep(step int, sources bool) error {
	return r.eachCopy(step, sources, func(dst, src View) error {
		if !hasHostParts(dst) && !hasHostParts(src) {
			return r.stream.deviceCopy(dst, src)
		}
		return copyParts(dst, src, func(to, from View) error {
			if !to.OnDevice() && !from.OnDevice() {
				return nil
			}
			return r.stream.deviceCopy(to, from)
		})
	})
}

// eachCopy calls move for each of a step's sources and its place in the slab, or else for each of its destinations.
func (r *Relay) eachCopy(step int, sources bool, move func(dst, src View) error) error {
	for i, b := range r.blocks {
		v, offset := b.dst, step*b.step
		if sources {
			v = b.src
		}
		if offset >= v.size {
			continue
		}
		size := min(b.step, v.size-offset)
		dst, src := v.Range(offset, size), r.Part(i, offset, size)
		if sources {
			dst, src = src, dst
		}
		if err := move(dst, src); err != nil {
			return err
		}
	}
	return nil
}
