package emu

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A wait yields for awaitSpin, and then sleeps for awaitSleep between reads of its word.
const (
	awaitSpin  = 500 * time.Microsecond
	awaitSleep = 100 * time.Microsecond
)

func (s *stream) Signal(addr driver.Addr, value uint32) error {
	return s.store(addr, 4, func(b []byte) { word(b).Store(value) })
}

func (s *stream) Await(addr driver.Addr, value uint32) error {
	return s.await(addr, 4, func(b []byte) bool { return int32(word(b).Load()-value) >= 0 })
}

func (s *stream) Flags(ops []driver.FlagOp) (err error) {
	flag := func(b []byte) *atomic.Uint64 { return (*atomic.Uint64)(pointer(b)) }
	for i := 0; i < len(ops) && err == nil; i++ {
		switch op := ops[i]; op.Kind {
		case driver.AwaitFlag:
			err = s.await(op.Flag, 8, func(b []byte) bool { return int64(flag(b).Load()-op.Value) >= 0 })
		case driver.StoreFlag:
			err = s.store(op.Flag, 8, func(b []byte) { flag(b).Store(op.Value) })
		default:
			err = s.Signal(op.Flag, uint32(op.Value))
		}
	}
	return err
}

// store does not use s.access, which checks the operand again afterwards: the host may free the word as soon
// as it sees the value.
func (s *stream) store(addr driver.Addr, width int, write func([]byte)) error {
	o := locate(addr, width, width).ofKind(driver.PinnedMemory).written()
	return s.push(task{call: "signal", run: func() error { return s.device.useWord(o, write) }})
}

func (d *device) useWord(o operand, use func([]byte)) error {
	return withAccess(func() error {
		b, err := o.resolve(d)
		if err == nil {
			use(b)
		}
		return err
	})
}

// await polls, since another process may be the one to write the word.
func (s *stream) await(addr driver.Addr, width int, reached func([]byte) bool) error {
	o, d := locate(addr, width, width).ofKind(driver.PinnedMemory), s.queue.device
	return s.push(task{call: "await", holds: true, run: func() error {
		over := false
		for began := time.Now(); ; {
			switch err := d.useWord(o, func(b []byte) { over = reached(b) }); {
			case over || err != nil:
				return err
			case d.err() != nil:
				return d.err()
			case d.closed.Load() && o.allocation.device == d:
				return o.fault(errIllegalAddress, "belongs to the device, which is closing")
			case time.Since(began) < awaitSpin:
				runtime.Gosched()
			default:
				time.Sleep(awaitSleep)
			}
		}
	}})
}
