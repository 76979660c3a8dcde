package emu

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/test/exprtest"
)

// Each mistake is queued without an error, and is given a device allocation of 1,000 bytes.
var mistakes = []struct {
	name  string
	want  error
	says  string
	queue func(r *fixture, b driver.Allocation) error
}{
	{"null", errIllegalAddress, "neither", func(r *fixture, b driver.Allocation) error { return r.stream.Copy(b.Addr, 0, 1) }},
	{"pageable", errIllegalAddress, "neither", func(r *fixture, b driver.Allocation) error {
		return r.stream.Copy(b.Addr, driver.Addr(start(make([]byte, 8))), 8)
	}},
	{"past the end", errIllegalAddress, "leaves", func(r *fixture, b driver.Allocation) error { return r.stream.Fill(b.Addr+1, 0, 1, 1000) }},
	{"before the start", errIllegalAddress, "leaves", func(r *fixture, b driver.Allocation) error { return r.stream.Fill(b.Addr-1, 0, 1, 2) }},
	{"partials past the end", errIllegalAddress, "leaves", func(r *fixture, b driver.Allocation) error {
		return r.sum(fold.Float16, fold.Pass{ToPartial: true}, 251, b.Addr, r.alloc(1000).Addr)
	}},
	{"peer without Reach", errIllegalAddress, "out of reach", func(r *fixture, b driver.Allocation) error {
		peer := newFixture(r.T, 1)
		peer.device.Reach(r.device) // the other direction
		return r.stream.Copy(b.Addr, peer.alloc(8).Addr, 8)
	}},
	{"the other pair", errIllegalAddress, "out of reach", func(r *fixture, b driver.Allocation) error {
		peer := newFixture(r.T, 2)
		r.device.Reach(peer.device)
		return r.sum(fold.Int8, fold.Pass{}, 8, b.Addr, b.Addr, peer.alloc(8).Addr)
	}},
	{"released", errIllegalAddress, "is freed", func(r *fixture, b driver.Allocation) error {
		r.must(r.device.Release(b))
		r.alloc(b.Size)
		return r.stream.Fill(b.Addr, 0, 1, 1)
	}},
	{"released with work queued, and the address reused", errIllegalAddress, "is freed", func(r *fixture, b driver.Allocation) error {
		busy := make(chan error)
		defer close(busy)
		r.must(r.stream.(*stream).push(task{call: "kernel", run: func() error { return <-busy }}))
		r.must(r.stream.Fill(b.Addr, 0, 1, 1))
		r.must(r.device.Release(b))
		for range quarantine {
			r.must(r.device.Release(r.alloc(b.Size)))
		}
		if again := r.alloc(b.Size); again.Addr != b.Addr {
			r.Errorf("the address %#x is not reused: got %#x", b.Addr, again.Addr)
		}
		return nil
	}},
	{"unshared and released", errIllegalAddress, "is freed", func(r *fixture, _ driver.Allocation) error {
		b := r.unshared(8)
		r.must(r.device.Release(b))
		r.unshared(8)
		return r.stream.Fill(b.Addr, 0, 1, 8)
	}},
	{"overlapping copy", errOverlap, "copy", func(r *fixture, b driver.Allocation) error { return r.stream.Copy(b.Addr, b.Addr+9, 10) }},
	{"overlapping fold", errOverlap, "fold", func(r *fixture, b driver.Allocation) error {
		return r.sum(fold.Int32, fold.Pass{}, 10, b.Addr, b.Addr, b.Addr+36)
	}},
	{"a move onto part of its source", errOverlap, "move", func(r *fixture, b driver.Allocation) error {
		return r.stream.Move(copies(1, 10), []driver.Addr{b.Addr, b.Addr + 9})
	}},
	{"a move onto another's source", errOverlap, "move", func(r *fixture, b driver.Allocation) error {
		return r.stream.Move(copies(2, 10), []driver.Addr{b.Addr, b.Addr + 100, b.Addr + 100, b.Addr + 200})
	}},
	{"two moves to one place", errOverlap, "move", func(r *fixture, b driver.Allocation) error {
		return r.stream.Move(copies(2, 10), []driver.Addr{b.Addr, b.Addr + 200, b.Addr + 100, b.Addr + 200})
	}},
	{"a swap of ranges that overlap", errOverlap, "move", func(r *fixture, b driver.Allocation) error {
		return r.stream.Move([]driver.Move{{Size: 10, Srcs: 2, Dsts: 2}}, []driver.Addr{b.Addr, b.Addr + 9, b.Addr + 9, b.Addr})
	}},
	{"a move past the end", errIllegalAddress, "leaves", func(r *fixture, b driver.Allocation) error {
		return r.stream.Move(copies(1, 10), []driver.Addr{b.Addr, b.Addr + 991})
	}},
	{"a part onto another part", errOverlap, "fold parts", func(r *fixture, b driver.Allocation) error {
		return r.sumParts([]driver.Addr{b.Addr + 40, b.Addr + 500}, b.Addr, driver.Part{Count: 10}, driver.Part{First: 10, Count: 10})
	}},
	{"a part onto itself, shifted", errOverlap, "fold parts", func(r *fixture, b driver.Allocation) error {
		return r.sumParts([]driver.Addr{b.Addr}, b.Addr, driver.Part{First: 1, Count: 10})
	}},
	{"a part in place that another part reads", errOverlap, "fold parts", func(r *fixture, b driver.Allocation) error {
		return r.sumParts([]driver.Addr{b.Addr, b.Addr + 500}, b.Addr, driver.Part{Count: 10}, driver.Part{First: 9, Count: 10})
	}},
	{"a part past the end", errIllegalAddress, "leaves", func(r *fixture, b driver.Allocation) error {
		return r.sumParts([]driver.Addr{b.Addr}, b.Addr, driver.Part{First: 249, Count: 2})
	}},
	{"a misaligned part", errMisaligned, "to 4", func(r *fixture, b driver.Allocation) error {
		return r.sumParts([]driver.Addr{b.Addr + 502}, b.Addr, driver.Part{Count: 1})
	}},
	{"a scan onto part of a source", errOverlap, "scan", func(r *fixture, b driver.Allocation) error {
		return r.scan([]driver.Addr{b.Addr, b.Addr + 104}, b.Addr, b.Addr+100)
	}},
	{"a scan to destinations that overlap", errOverlap, "scan", func(r *fixture, b driver.Allocation) error {
		return r.scan([]driver.Addr{b.Addr + 500, b.Addr + 504}, b.Addr, b.Addr+100)
	}},
	{"widening in place", errOverlap, "fold", func(r *fixture, b driver.Allocation) error {
		return r.sum(fold.Float16, fold.Pass{ToPartial: true}, 10, b.Addr, b.Addr)
	}},
	{"misaligned fill", errMisaligned, "to 4", func(r *fixture, b driver.Allocation) error { return r.stream.Fill(b.Addr+2, 0, 4, 1) }},
	{"misaligned fold", errMisaligned, "to 8", func(r *fixture, b driver.Allocation) error {
		return r.sum(fold.Float64, fold.Pass{}, 1, b.Addr, b.Addr+100)
	}},
	{"misaligned partials", errMisaligned, "to 4", func(r *fixture, b driver.Allocation) error {
		return r.sum(fold.Float16, fold.Pass{FromPartial: true}, 1, b.Addr, b.Addr+102)
	}},
	{"misaligned word", errMisaligned, "await", func(r *fixture, _ driver.Allocation) error {
		return r.stream.Await(r.allocated(r.device.Alloc(driver.PinnedMemory, 8)).Addr+1, 0)
	}},
	{"read-only pin", errReadOnly, "read-only", func(r *fixture, b driver.Allocation) error {
		return r.stream.Copy(r.allocated(r.device.Pin(pointer(make([]byte, 64)), 64, true)).Addr, b.Addr, 8)
	}},
	{"protected pin", errIllegalAddress, "protected", func(r *fixture, b driver.Allocation) error {
		m, err := mapPrivate(pageSize)
		r.must(err)
		pinned := r.allocated(r.device.Pin(pointer(m.bytes), pageSize, false))
		r.Cleanup(func() {
			r.must(r.device.Release(pinned))
			m.unmap()
		})
		r.must(unix.Mprotect(m.bytes, unix.PROT_READ))
		return r.stream.Copy(pinned.Addr, b.Addr, 8)
	}},
	{"signal on the device", errWrongMemory, "not pinned", func(r *fixture, b driver.Allocation) error { return r.stream.Signal(b.Addr, 1) }},
	{"prefetch of the device", errWrongMemory, "not managed", func(r *fixture, b driver.Allocation) error { return r.stream.Prefetch(b.Addr, 8, true) }},
}

func TestMistakesFail(t *testing.T) {
	for _, m := range mistakes {
		t.Run(m.name, func(t *testing.T) {
			r := newFixture(t, 0)
			r.must(m.queue(r, r.alloc(1000)))
			err := finish(r.stream.Done)
			r.expect("Done", err, m.want)
			if err != nil && !strings.Contains(err.Error(), m.says) {
				t.Errorf("%q does not say %q", err, m.says)
			}
		})
	}
}

func copies(n, size int) []driver.Move {
	return slices.Repeat([]driver.Move{{Size: size, Srcs: 1, Dsts: 1}}, n)
}

// Each kind of work is given a range of 40 bytes as its source, and another as its destination.
var transfers = map[string]func(r *fixture, dst, src driver.Addr) error{
	"Copy": func(r *fixture, dst, src driver.Addr) error { return r.stream.Copy(dst, src, 40) },
	"Move": func(r *fixture, dst, src driver.Addr) error {
		return r.stream.Move(copies(1, 40), []driver.Addr{src, dst})
	},
	"Fold": func(r *fixture, dst, src driver.Addr) error { return r.sum(fold.Int32, fold.Pass{}, 10, dst, src) },
	"FoldParts": func(r *fixture, dst, src driver.Addr) error {
		return r.sumParts([]driver.Addr{dst}, src-8, driver.Part{First: 2, Count: 10})
	},
	"Scan": func(r *fixture, dst, src driver.Addr) error { return r.scan([]driver.Addr{dst}, src) },
}

func TestAPeersUnsharedMemoryIsOutOfReach(t *testing.T) {
	for name, transfer := range transfers {
		for _, use := range []string{"reads", "writes"} {
			r, peer := newFixture(t, 0), newFixture(t, 1)
			r.device.Reach(peer.device)
			try := func(theirs driver.Allocation) error {
				dst, src := r.unshared(40).Addr, theirs.Addr
				if use == "writes" {
					dst, src = src, dst
				}
				r.must(transfer(r, dst, src))
				return finish(r.stream.Done)
			}
			r.expect(name+" "+use+" plain memory", try(peer.alloc(40)), nil)
			r.expect(name+" "+use+" unshared memory", try(peer.unshared(40)), errIllegalAddress)
		}
	}
}

func TestOnlyBuiltInsFoldPartsAndScan(t *testing.T) {
	r := newFixture(t, 0)
	one := []driver.Addr{r.alloc(4).Addr}
	user := &fold.Kernel{Type: r.kernel(fold.Float32, fold.Sum).Type, Code: fold.User, Name: "mine"}
	for _, k := range []*fold.Kernel{user, exprtest.Kernel[float32](exprtest.AbsMax)} {
		r.expect("FoldParts with "+k.Name, r.stream.FoldParts(k, one, one, []driver.Part{{Count: 1}}), driver.ErrUnsupported)
		r.expect("Scan with "+k.Name, r.stream.Scan(k, one, one, 1), driver.ErrUnsupported)
	}
}

func TestFailureSpreads(t *testing.T) {
	r, peer, bystander := newFixture(t, 0), newFixture(t, 2), newFixture(t, 0)
	before, after, held := r.newEvent(), r.newEvent(), r.newStream()
	flag := r.allocated(r.device.Alloc(driver.PinnedMemory, 4))
	r.block(held)
	r.must(r.stream.Record(before))
	r.must(r.stream.Fill(0, 0, 1, 1))
	r.must(r.stream.Signal(flag.Addr, 1))
	r.must(r.stream.Record(after))
	r.must(peer.stream.Wait(after))

	r.expect("a later event", finish(after.Done), errIllegalAddress)
	r.expect("an earlier event", finish(before.Done), nil)
	r.expect("a stream blocked in Await", finish(held.Done), errIllegalAddress)
	r.expect("a device that waits for the event", finish(peer.stream.Done), errIllegalAddress)
	r.expect("Download", r.stream.Download(make([]byte, 4), flag.Addr), errIllegalAddress)
	if word(hostBytes(flag)).Load() == 1 {
		t.Error("a signal follows work that failed")
	}
	r.expect("Close", r.device.Close(), errIllegalAddress)
	bystander.expectBytes(bystander.alloc(8).Addr, 8, poisonByte)
}

func TestBadArgumentsLeaveTheDeviceUsable(t *testing.T) {
	r, peer := newFixture(t, 0), newFixture(t, 1)
	b, gone, unshared, twice := r.alloc(64), r.alloc(64), r.unshared(64), r.unshared(64)
	r.must(r.device.Release(gone))
	r.must(r.device.Release(twice))
	release := r.block(r.stream)
	part, one := b, []driver.Addr{b.Addr}
	part.Size--
	tooMany := slices.Repeat(one, driver.MaxOperands+1)
	only := func(_ driver.Allocation, err error) error { return err }
	_, adoptErr := r.device.AdoptStream(peer.stream.Handle())
	for name, err := range map[string]error{
		"no bytes":                only(r.device.Alloc(driver.DeviceMemory, 0)),
		"no kind":                 only(r.device.Alloc(0, 1)),
		"negative and unshared":   only(r.device.AllocUnshared(-1)),
		"pinning nil":             only(r.device.Pin(nil, 1, false)),
		"releasing twice":         r.device.Release(gone),
		"releasing a part":        r.device.Release(part),
		"a peer's unshared":       peer.device.Release(unshared),
		"releasing a peer's":      peer.device.Release(b),
		"unshared, twice":         r.device.Release(twice),
		"unknown advice":          r.device.Advise(b.Addr, 1, 99),
		"negative copy":           r.stream.Copy(b.Addr, b.Addr, -1),
		"width 3":                 r.stream.Fill(b.Addr, 0, 3, 1),
		"overflowing count":       r.sum(fold.Int64, fold.Pass{}, 1<<61, b.Addr, b.Addr),
		"a move of no bytes":      r.stream.Move(copies(1, 0), tooMany[:2]),
		"an empty part":           r.sumParts(one, b.Addr, driver.Part{}),
		"a part before the start": r.sumParts(one, b.Addr+4, driver.Part{First: -1, Count: 1}),
		"an overflowing part":     r.sumParts(one, b.Addr, driver.Part{Count: 1 << 61}),
		"an overflowing start":    r.sumParts(one, b.Addr, driver.Part{First: 1 << 62, Count: 1}),
		"no parts":                r.sumParts(nil, b.Addr),
		"too few parts":           r.sumParts(tooMany[:2], b.Addr, driver.Part{Count: 1}),
		"too many parts":          r.sumParts(tooMany, b.Addr, slices.Repeat([]driver.Part{{Count: 1}}, len(tooMany))...),
		"a scan of too many":      r.scan(tooMany, tooMany...),
		"a scan to too few":       r.scan(one, b.Addr, b.Addr),
		"a negative scan":         r.stream.Scan(r.kernel(fold.Int8, fold.Sum), one, one, -1),
		"no sources":              r.sum(fold.Int64, fold.Pass{}, 1, b.Addr),
		"no kernel":               r.stream.Fold(nil, fold.Pass{}, one, one, 1),
		"no ranks":                r.stream.Fold(r.kernel(fold.Int8, fold.Avg), fold.Pass{}, one, one, 1),
		"a peer's event":          r.stream.Record(peer.newEvent()),
		"no event":                r.stream.Wait(nil),
		"a peer's stream":         adoptErr,
	} {
		r.expect(name, err, errInvalid)
	}
	r.expect("advice for device memory", r.device.Advise(b.Addr, 1, driver.ReadMostly), errWrongMemory)
	release()
	r.expectBytes(b.Addr, b.Size, poisonByte)
}

func TestUseAfterClose(t *testing.T) {
	r := newFixture(t, 0)
	s, e := r.newStream(), r.newEvent()
	adopted, err := r.device.AdoptStream(s.Handle())
	r.must(err)
	r.must(s.Close())
	r.must(e.Close())
	r.expect("a closed stream", s.Signal(0, 0), errClosed)
	r.expect("its adopter", adopted.Signal(0, 0), errClosed)
	r.expect("a closed event", r.stream.Record(e), errClosed)
	r.expect("closing a stream again", s.Close(), errClosed)
	r.expect("closing an event again", e.Close(), errClosed)
	r.expect("closing with streams open", r.device.Close(), errLeak)
	r.expect("closing again", r.device.Close(), errClosed)
	r.expect("a closed device's stream", r.stream.Signal(0, 0), errClosed)
	_, err = r.device.Alloc(driver.DeviceMemory, 1)
	r.expect("a closed device", err, errClosed)
}
