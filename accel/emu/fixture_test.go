package emu

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// A fixture is one opening of a device with a stream. Closing the device frees whatever a
// test has made, so tests do not.
type fixture struct {
	*testing.T
	device driver.Device
	stream driver.Stream
}

func newFixture(t *testing.T, index int) *fixture {
	t.Helper()
	d, err := open(index)
	r := &fixture{T: t, device: d}
	r.must(err)
	t.Cleanup(func() { _ = d.Close() }) // it reports the faults and leaks that tests intend
	r.stream = r.newStream()
	return r
}

func count(t *testing.T) int {
	t.Helper()
	n, err := Count()
	must(t, err)
	return n
}

func (r *fixture) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *fixture) expect(what string, err, want error) {
	r.Helper()
	if !errors.Is(err, want) {
		r.Errorf("%s: got %v, want %v", what, err, want)
	}
}

func (r *fixture) newStream() driver.Stream {
	r.Helper()
	s, err := r.device.NewStream()
	r.must(err)
	return s
}

func (r *fixture) newEvent() driver.Event {
	r.Helper()
	e, err := r.device.NewEvent()
	r.must(err)
	return e
}

// allocated passes on the result of a call that must succeed.
func (r *fixture) allocated(b driver.Allocation, err error) driver.Allocation {
	r.Helper()
	r.must(err)
	return b
}

func (r *fixture) alloc(size int) driver.Allocation {
	r.Helper()
	return r.allocated(r.device.Alloc(driver.DeviceMemory, size))
}

func (r *fixture) unshared(size int) driver.Allocation {
	r.Helper()
	return r.allocated(r.device.AllocUnshared(size))
}

// block keeps s from running until the result is called.
func (r *fixture) block(s driver.Stream) (release func()) {
	r.Helper()
	b := r.allocated(r.device.Alloc(driver.PinnedMemory, 4))
	flag := word(hostBytes(b))
	flag.Store(0)
	r.must(s.Await(b.Addr, 1))
	return func() { flag.Store(1) }
}

func (r *fixture) expectBytes(addr driver.Addr, size int, value byte) {
	r.Helper()
	got := make([]byte, size)
	r.must(r.stream.Download(got, addr))
	if n := bytes.Count(got, []byte{value}); n != size {
		r.Errorf("%d of the %d bytes at %#x are %#x", n, size, addr, value)
	}
}

func (r *fixture) kernel(kind fold.Kind, code fold.Code) *fold.Kernel {
	r.Helper()
	k, err := fold.Lookup(kind, code)
	r.must(err)
	return k
}

func (r *fixture) sum(kind fold.Kind, pass fold.Pass, count int, dst driver.Addr, srcs ...driver.Addr) error {
	return r.stream.Fold(r.kernel(kind, fold.Sum), pass, []driver.Addr{dst}, srcs, count)
}

// sumParts folds parts of one source of int32.
func (r *fixture) sumParts(dsts []driver.Addr, src driver.Addr, parts ...driver.Part) error {
	return r.stream.FoldParts(r.kernel(fold.Int32, fold.Sum), dsts, []driver.Addr{src}, parts)
}

// scan sums sources of ten int32.
func (r *fixture) scan(dsts []driver.Addr, srcs ...driver.Addr) error {
	return r.stream.Scan(r.kernel(fold.Int32, fold.Sum), dsts, srcs, 10)
}

func hostBytes(b driver.Allocation) []byte { return space.inSlot(b.Addr).bytes }

func finish(done func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < time.Minute; {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return errors.New("queued work never finished")
}
