package offload

import (
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// Recording keeps kernels, to be queued later under a guard, any number of times. The zero value needs a Reset.
type Recording struct {
	stream   SyncStream
	recorder recorder
	counters counters
}

// Reset empties the recording, and returns the stream that adds to it. That takes only kernels that d can launch,
// on operands that are resident there.
func (r *Recording) Reset(d *Device) *SyncStream {
	c := &r.recorder
	c.launches, c.addrs, c.moves, c.parts = c.launches[:0], c.addrs[:0], c.moves[:0], c.parts[:0]
	r.counters.within.Store(0)
	r.stream.init(d, c, &r.stream)
	r.stream.counters = &r.counters
	return &r.stream
}

// Empty reports whether there are no kernels.
func (r *Recording) Empty() bool { return len(r.recorder.launches) == 0 }

// queue queues the kernels on a stream.
func (r *Recording) queue(s *streamCore, g driver.Guard) (err error) {
	launches := r.recorder.launches
	if len(launches) == 0 {
		return nil
	}
	s.counters.deviceFolds.Add(int64(len(launches)))
	s.counters.within.Add(r.counters.within.Load())
	to := s.drv.Guarded(g, len(launches))
	for i := 0; i < len(launches) && err == nil; i++ {
		switch l := &launches[i]; {
		case l.kernel == nil:
			err = to.Move(l.moves, l.dsts)
		case l.list != nil:
			err = to.FoldList(l.kernel, l.pass, l.list)
		case l.parts != nil:
			err = to.FoldParts(l.kernel, l.dsts, l.srcs, l.parts)
		case l.scan:
			err = to.Scan(l.kernel, l.dsts, l.srcs, l.count)
		default:
			err = to.Fold(l.kernel, l.pass, l.dsts, l.srcs, l.count)
		}
	}
	return err
}

// recorder has the methods of driver.Kernels. No other method of a driver.Stream is called.
type recorder struct {
	driver.Stream
	launches []launch

	// These hold the slices of the launches.
	addrs []driver.Addr
	moves []driver.Move
	parts []driver.Part
}

// launch is the arguments of one call. dsts has all the operands of a move.
type launch struct {
	kernel     *fold.Kernel
	pass       fold.Pass
	dsts, srcs []driver.Addr
	count      int
	scan       bool
	moves      []driver.Move
	parts      []driver.Part
	list       *driver.List
}

// keep returns a copy of values, which it appends to store.
func keep[T any](store *[]T, values []T) []T {
	*store = append(*store, values...)
	return (*store)[len(*store)-len(values):]
}

func (r *recorder) add(l launch) error {
	l.dsts, l.srcs = keep(&r.addrs, l.dsts), keep(&r.addrs, l.srcs)
	r.launches = append(r.launches, l)
	return nil
}

func (r *recorder) Move(moves []driver.Move, operands []driver.Addr) error {
	return r.add(launch{moves: keep(&r.moves, moves), dsts: operands})
}

func (r *recorder) Fold(k *fold.Kernel, pass fold.Pass, dsts, srcs []driver.Addr, count int) error {
	return r.add(launch{kernel: k, pass: pass, dsts: dsts, srcs: srcs, count: count})
}

func (r *recorder) FoldParts(k *fold.Kernel, dsts, srcs []driver.Addr, parts []driver.Part) error {
	return r.add(launch{kernel: k, dsts: dsts, srcs: srcs, parts: keep(&r.parts, parts)})
}

func (r *recorder) FoldList(k *fold.Kernel, pass fold.Pass, list *driver.List) error {
	kept := list.Clone()
	return r.add(launch{kernel: k, pass: pass, list: &kept})
}

func (r *recorder) Scan(k *fold.Kernel, dsts, srcs []driver.Addr, count int) error {
	return r.add(launch{kernel: k, dsts: dsts, srcs: srcs, count: count, scan: true})
}
