package emu

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func (r *fixture) export(b driver.Allocation) driver.Handle {
	r.Helper()
	h, err := r.device.Export(b)
	r.must(err)
	return h
}

// exportAsStranger has the process forget that the handle is its own, so that Import
// takes the way that another process would.
func (r *fixture) exportAsStranger(b driver.Allocation) driver.Handle {
	r.Helper()
	h := r.export(b)
	handles.remove(space.inSlot(b.Addr))
	return h
}

var exporters = map[string]func(*fixture, driver.Allocation) driver.Handle{
	"this process":    (*fixture).export,
	"another process": (*fixture).exportAsStranger,
}

func TestImportWithinTheProcess(t *testing.T) {
	r, peer := newFixture(t, 0), newFixture(t, 1)
	b := r.alloc(100)
	h := r.export(b)
	first, second := r.allocated(r.device.Import(h, 100)), r.allocated(r.device.Import(r.export(b), 100))
	third := peer.allocated(peer.device.Import(h, 100))
	r.must(r.stream.Fill(first.Addr, 5, 1, 100))
	r.expectBytes(b.Addr, 100, 5)
	r.must(r.device.Release(first))
	r.expectBytes(second.Addr, 100, 5)
	peer.expectBytes(third.Addr, 100, 5)

	_, err := newFixture(t, 2).device.Import(h, 100)
	r.expect("from the other pair", err, driver.ErrUnsupported)
	_, err = r.device.Import(h, 101)
	r.expect("more than was exported", err, errInvalid)
	r.must(r.stream.Copy(second.Addr, b.Addr+1, 10))
	r.expect("a copy between two names of one allocation", finish(r.stream.Done), errOverlap)
}

func TestEachImportOfAHandleIsReleasedAlone(t *testing.T) {
	r := newFixture(t, 0)
	h := r.exportAsStranger(r.alloc(8))
	first, second := r.allocated(r.device.Import(h, 8)), r.allocated(r.device.Import(h, 8))
	r.must(r.stream.Upload(first.Addr, []byte{5, 5}))
	r.must(r.device.Release(first))
	r.expectBytes(second.Addr, 2, 5)
	r.must(r.device.Release(second))
	r.expectBytes(r.allocated(r.device.Import(h, 8)).Addr, 2, 5)
}

func TestImportedMemoryStaysOnItsOwnersDevice(t *testing.T) {
	for name, export := range exporters {
		t.Run(name, func(t *testing.T) {
			r, peer := newFixture(t, 0), newFixture(t, 1)
			h := export(r, r.alloc(100))
			here, there := r.allocated(r.device.Import(h, 100)), peer.allocated(peer.device.Import(h, 100))
			r.expectTraffic("an import on the same device", nil, func() error { return r.stream.Fill(here.Addr, 0, 1, 100) })
			peer.expectTraffic("an import on a peer", map[link]int64{{0, 1}: 30, {1, 0}: 30 + 7}, func() error {
				return errors.Join(peer.stream.Copy(there.Addr, there.Addr+50, 30), peer.stream.Fill(there.Addr, 0, 1, 7))
			})
		})
	}
}

func TestImportFollowsTheLinks(t *testing.T) {
	setTopology(t, "8", "0+7")
	r := newFixture(t, 7)
	h := r.exportAsStranger(r.alloc(8))
	linked := newFixture(t, 0)
	linked.expectBytes(linked.allocated(linked.device.Import(h, 8)).Addr, 8, poisonByte)
	_, err := newFixture(t, 6).device.Import(h, 8)
	r.expect("without a link", err, driver.ErrUnsupported)
}

func TestImportOutlivesItsOwner(t *testing.T) {
	for name, export := range exporters {
		t.Run(name, func(t *testing.T) {
			r := newFixture(t, 0)
			b := r.alloc(8)
			imported := r.allocated(r.device.Import(export(r, b), 8))
			r.expectBytes(imported.Addr, 8, poisonByte)
			r.must(r.device.Release(b))
			r.export(r.alloc(8))
			r.expect("using it", r.stream.Upload(imported.Addr, []byte{1}), errIllegalAddress)
			r.must(r.device.Release(imported))
		})
	}
}

func TestStaleHandles(t *testing.T) {
	r := newFixture(t, 0)
	stale := func(what string, h driver.Handle) {
		t.Helper()
		_, err := r.device.Import(h, 1)
		r.expect(what, err, errStale)
	}
	stale("the zero handle", driver.Handle{})
	first, second := r.alloc(8), r.alloc(8)
	h := r.export(first)
	for _, field := range []int{0, 7, 11, 15, 16, 24, 31, 33, 63} {
		damaged := h
		damaged[field] ^= 0x80
		stale("a damaged handle", damaged)
	}
	r.must(r.device.Release(first))
	stale("a released allocation", h)
	r.must(r.device.Release(second))
	stale("a closed arena", h)
	r.export(r.alloc(8))
	stale("a new arena", h)
}

func TestOnlyPlainDeviceMemoryIsExported(t *testing.T) {
	r := newFixture(t, 0)
	for name, b := range map[string]driver.Allocation{
		"unshared": r.unshared(8),
		"pinned":   r.allocated(r.device.Alloc(driver.PinnedMemory, 8)),
		"a pin":    r.allocated(r.device.Pin(pointer(make([]byte, 64)), 64, false)),
		"managed":  r.allocated(r.device.Alloc(driver.ManagedMemory, 8)),
		"imported": r.allocated(r.device.Import(r.export(r.alloc(8)), 8)),
	} {
		_, err := r.device.Export(b)
		r.expect(name, err, driver.ErrUnsupported)
	}
}

func TestAllocationsShareOneDescriptor(t *testing.T) {
	r := newFixture(t, 0)
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		r.must(err)
		return len(entries)
	}
	before := descriptors()
	var blocks []driver.Allocation
	for range 500 {
		blocks = append(blocks, r.alloc(8192))
		r.export(blocks[len(blocks)-1])
	}
	if now := descriptors(); now != before+1 {
		t.Errorf("500 allocations take %d descriptors", now-before)
	}
	for _, b := range blocks[1:] {
		r.must(r.device.Release(b))
	}
	var stat unix.Stat_t
	r.must(unix.Fstat(arena.fd, &stat))
	if held := stat.Blocks * 512; held > 2<<20 { // it may be one huge page
		t.Errorf("the arena holds %d bytes for one small allocation", held)
	}
	r.must(r.device.Release(blocks[0]))
	if now := descriptors(); now != before {
		t.Errorf("%d descriptors are left", now-before)
	}
}
