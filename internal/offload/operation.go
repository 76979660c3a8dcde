package offload

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Operation is a Stream while one collective, one group of messages or one kernel of a user is being queued on
// it. All the device's work is queued then, so that a host function needs only words and pinned memory.
type Operation Stream

// Begin starts an operation that uses the views. Unless it fails, the caller calls End.
func (s *Stream) Begin(views ...View) (*Operation, error) {
	if err := s.begin(); err != nil {
		return nil, err
	}
	if err := s.recordUse(views...); err != nil {
		s.end()
		return nil, err
	}
	return (*Operation)(s), nil
}

func (o *Operation) stream() *Stream { return (*Stream)(o) }

// End finishes the operation.
func (o *Operation) End() { o.stream().end() }

// Device returns the stream's device.
func (o *Operation) Device() *Device { return o.device }

// Driver returns the driver's stream, for a back end's own work.
func (o *Operation) Driver() driver.Stream { return o.drv }

// Captured reports whether the operation is being recorded in a graph.
func (o *Operation) Captured() bool { return o.capture != 0 }

// Copy queues copying src to dst, which has the same size.
func (o *Operation) Copy(dst, src View) error { return o.failOn(o.stream().queueCopy(dst, src)) }

// Alloc returns device memory from the pool, which the caller gives to Free before End.
func (o *Operation) Alloc(size int) (View, error) { return o.stream().allocPooled(size) }

// Free returns memory from Alloc to the pool, once the work queued so far is done.
func (o *Operation) Free(v View) {
	if v.owner.markFreed() { // or else its device is closing, and frees it
		o.stream().freePooled(v.owner)
	}
}

// Load loads an operator, which may be nil. If that has not been possible so far, it waits for held streams.
func (o *Operation) Load(k *fold.Kernel) error {
	d := o.device
	if d.CanLaunch(k) {
		return nil
	}
	if err := d.info.Computes(k); err != nil {
		return err
	}
	err := d.drv.Load(k)
	if err == nil {
		d.held.defined.Store(k.Program.Key, true)
	}
	return err
}

// CheckKernelOperand returns an error unless a user's kernel on d can access v.
func (d *Device) CheckKernelOperand(v View) error {
	switch place := d.place(v); {
	case v.Readable() != nil || v.size == 0 || place == costmodel.Resident || place == costmodel.Pinned:
		return v.Readable()
	case v.Device() == nil:
		return errors.New("a kernel cannot access Go memory: pass device, pinned or managed memory")
	}
	return fmt.Errorf("a kernel of %v cannot access this memory of %v", d, v.Device())
}

// Reserve allocates what Call needs for a staging, which may be nil. A failure leaves the stream usable.
func (o *Operation) Reserve(staging *Staging) error {
	if _, err := o.stream().ensureGate(); err != nil || staging == nil {
		return err
	}
	_, err := o.slabs(staging.slabBytes())
	if err == nil && staging.guarded {
		err = o.ReserveLaunch()
	}
	return err
}

// Call queues a host function, for which Reserve has succeeded. It is called even if Call fails.
func (o *Operation) Call(f HostFunc, staging *Staging) error {
	staging = cmp.Or(staging, noStaging)
	r := o.push(f, staging, staging.relaySteps())
	return o.failOn(r.queue(func(completed uint32) error { return o.drv.Await(r.completed.addr, completed) }))
}

// ReserveLaunch is Reserve for CallAndLaunch.
func (o *Operation) ReserveLaunch() error {
	g, err := o.stream().ensureGate()
	if err != nil || g.guardState.size > 0 {
		return err
	}
	state, err := o.device.alloc(driver.DeviceMemory, driver.GuardStateSize(1))
	if err != nil {
		return err
	}
	o.counters.staging.Add(int64(state.size))
	g.guardState = state
	return o.failOn(o.drv.Fill(state.Addr(), 0, 1, state.size))
}

// CallAndLaunch is Call for a host function that lets some kernels run, with Relay.Launch. If it fails before
// that, they do nothing.
func (o *Operation) CallAndLaunch(f HostFunc, kernels *Recording) error {
	r := o.push(f, noStaging, 2)
	hold := func(step uint32) error {
		return cmp.Or(o.drv.Signal(r.reached.addr, r.firstMark+step), o.drv.Await(r.completed.addr, r.firstHold+step))
	}
	err := hold(1)
	if err == nil {
		err = kernels.queue(&o.streamCore, r.guard)
	}
	return o.failOn(cmp.Or(err, hold(2)))
}

// push gives a host function to the gate. That comes before the device's part is queued, since the driver makes
// a caller wait for the stream when its queue is full.
func (o *Operation) push(f HostFunc, staging *Staging, steps int) Relay {
	s, g := o.stream(), o.gate.Load()
	first := g.takeMarks(steps)
	r := Relay{
		Staging: staging, slabs: s.slabMemory, stream: s, reached: g.reached, completed: g.completed,
		firstMark: first - 1, firstHold: g.pushed, steps: steps,
	}
	r.useGuard(g.words.Range(guardWordsAt, driver.GuardLine), g.guardState)
	s.device.held.add(&s.device.held.calls)
	s.lastHold = s.queued.Load()
	g.push(gateEntry{task{after: mark(first)}, f, s.lastHold, r}, steps)
	return r
}
