package acceltest

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/reduce"
)

func testOpen(r *fixture) {
	for _, index := range []int{-1, r.count} {
		d, err := r.open(index)
		r.expectIs(fmt.Sprintf("opening device %d of %d", index, r.count), err, accel.ErrNoDevice)
		if d != nil {
			r.Errorf("a failed Open returned %v", d)
		}
	}
	first, second := r.openDevice(0), r.openDevice(0)
	if first != second {
		r.Error("opening a device twice gave two Devices")
	}
	r.must(first.Close())
	_, err := accel.Alloc[byte](second, 1)
	r.must(err)
	r.must(second.Close())
	r.expectIs("closing once too often", second.Close(), accel.ErrClosed)
}

// testCloseDevice closes a device that has work queued and everything left open.
func testCloseDevice(r *fixture) {
	d := r.openDevice(0)
	r.atEnd(d.Close)
	s, e := r.newStream(d), r.newEvent(d)
	want, got := noise(pipelinedSize, 1), make([]byte, pipelinedSize)
	x, err := accel.AllocAsync[byte](s, pipelinedSize)
	r.must(err)
	y, err := accel.AllocPinned[byte](d, pipelinedSize)
	r.must(err)
	z := pin(r, d, slices.Clone(want))

	release := r.block(s)
	r.must(accel.CopyAsync(s, x, z))
	r.must(accel.FreeAsync(s, z))
	r.must(accel.CopyAsync(s, accel.Host(got), x))
	r.expectWaits("Close", release, d.Close)
	expect(r, "a copy queued before Close", accel.Host(got), want)

	r.expectIs("a pooled buffer", accel.Fill(x, 0), accel.ErrFreed)
	if y.Elems() != nil {
		r.Error("a pinned buffer of a closed device has elements")
	}
	for call, err := range map[string]error{
		"Sync":              s.Sync(r.Context()),
		"CopyAsync":         accel.CopyAsync(s, accel.Host(got), accel.Host(want)),
		"Wait":              e.Wait(r.Context()),
		"Alloc":             errorOf(accel.Alloc[byte](d, 1)),
		"Pin":               errorOf(accel.Pin(d, got)),
		"Wrap":              errorOf(accel.Wrap[byte](d, 256, 1)),
		"NewStream":         errorOf(d.NewStream()),
		"DefaultStream":     errorOf(d.DefaultStream()),
		"NewEvent":          errorOf(d.NewEvent()),
		"FreeMemory":        errorOf(d.FreeMemory()),
		"MeasuredBandwidth": errorOf(d.MeasuredBandwidth()),
		"PoolUsage":         errorOf(d.PoolUsage()),
		"SetPoolLimit":      d.SetPoolLimit(0),
		"TrimPool":          d.TrimPool(0),
	} {
		r.expectIs(call, err, accel.ErrClosed)
	}
	if held := d.Stats().StagingHeld; held != 0 {
		r.Errorf("a closed device holds %d bytes for staging", held)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// testClosePeer closes a device whose memory another device's stream has yet to read.
func testClosePeer(r *fixture) {
	if r.count < 2 {
		r.Skip("there is one device")
	}
	d := r.openDevice(0)
	r.atEnd(d.Close)
	s := r.newStream(d)
	for index := 1; index < min(r.count, maxDevices); index++ {
		peer := r.openDevice(index)
		r.atEnd(peer.Close)
		src, err := accel.Alloc[byte](peer, pipelinedSize)
		r.must(err)
		want, got := noise(pipelinedSize, byte(index)), accel.Host(make([]byte, pipelinedSize))
		write(r, src, want)
		release := r.block(s)
		r.must(accel.CopyAsync(s, got, src))
		r.expectWaits("Close", release, peer.Close)
		r.must(s.Sync(r.Context()))
		expect(r, fmt.Sprint("a copy from ", peer), got, want)
	}
}

func testInfo(r *fixture) {
	uuid := regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	seen := map[string]bool{}
	for index, d := range r.devices {
		info := d.Info()
		if info.Index != index || info.Name == "" || info.Driver == "" || !uuid.MatchString(info.UUID) || seen[info.UUID] {
			r.Errorf("device %d: %+v", index, info)
		}
		seen[info.UUID] = true
		if want := fmt.Sprintf("%s:%d", info.Backend, index); d.String() != want {
			r.Errorf("device %s calls itself %s", want, d)
		}
		if free, err := d.FreeMemory(); has(d, driver.MemoryQuery) && (err != nil || free <= 0 || free > info.Memory) {
			r.Errorf("%v has %d of %d bytes free: %v", d, free, info.Memory, err)
		}
		if !d.CanAccess(d) || d.CanAccess(nil) {
			r.Errorf("%v can access itself: %v, and nil: %v", d, d.CanAccess(d), d.CanAccess(nil))
		}
	}
	before := r.device.Stats()
	bandwidth, err := r.device.MeasuredBandwidth()
	r.must(err)
	if again, _ := r.device.MeasuredBandwidth(); !(bandwidth > 0) || again != bandwidth {
		r.Errorf("the measured bandwidth is %g, and then %g", bandwidth, again)
	}
	if after := r.device.Stats(); after != before {
		r.Errorf("measuring changed the counters from %+v to %+v", before, after)
	}
}

func testPeers(r *fixture) {
	if len(r.devices) < 2 {
		r.Skip("there is one device")
	}
	r.setPolicy(settings.Device)
	values := noise(pipelinedSize, 2)
	for index := 1; index < len(r.devices); index++ {
		peer := r.devices[index]
		src, dst := allocWith(r, place{accel.DeviceMemory, index}, values), alloc[byte](r, device, pipelinedSize)
		here, there := accel.Stats{WithinDevice: pipelinedSize}, accel.Stats{}
		if !r.device.CanAccess(peer) {
			here, there = accel.Stats{ToDevice: pipelinedSize}, accel.Stats{ToHost: pipelinedSize}
		}
		apart := opaque.Unwrap(peer).Info().Context != opaque.Unwrap(r.device).Info().Context
		if apart { // this device's pinned memory is pageable to the peer
			there.Staged = pipelinedSize
		}
		for _, f := range forms {
			what := fmt.Sprintf("%v copy from %v", f, peer)
			fillIn(r, f, dst, 0)
			r.expectMoved(what, peer, there, func() {
				r.expectMoved(what, r.device, here, func() { copyIn(r, f, dst, src) })
			})
			expect(r, what, dst, values)
		}

		// An event orders the streams of two devices.
		other := r.newStream(peer)
		release := r.block(other)
		r.must(accel.ReduceAsync(other, reduce.Sum, src, src, src))
		e := r.record(other)
		r.expectError("recording another device's event", r.stream.Record(e), peer.String(), r.device.String())
		if apart {
			r.expectIs("waiting for an event of another context", r.stream.WaitEvent(e), errors.ErrUnsupported)
			release()
			r.must(e.Wait(r.Context()))
			continue
		}
		r.must(r.stream.WaitEvent(e))
		r.must(accel.CopyAsync(r.stream, dst, src))
		r.expectWaits("Sync", release, func() error { return r.stream.Sync(r.Context()) })
		expect(r, fmt.Sprint("a copy after an event of ", peer), dst, sumOf(r, values, values))

		// Pinned, managed and pooled memory of one device serves the other's streams.
		for _, kind := range []accel.Kind{accel.PinnedMemory, accel.ManagedMemory} {
			fillIn(r, queued, dst, 0)
			copyIn(r, queued, dst, allocWith(r, place{kind, index}, values))
			expect(r, fmt.Sprintf("a copy from %v memory of %v", kind, peer), dst, values)
		}
		pooled, err := accel.AllocAsync[byte](other, pipelinedSize)
		r.must(err)
		r.must(accel.FillAsync(other, pooled, 9))
		r.must(r.stream.WaitEvent(r.record(other)))
		r.must(accel.CopyAsync(r.stream, dst, pooled))
		r.must(accel.FreeAsync(r.stream, pooled))
		r.sync()
		expect(r, fmt.Sprint("a copy from the pool of ", peer), dst, filled[byte](pipelinedSize, 9))
		if pool, err := peer.PoolUsage(); err != nil || pool.Used != 0 {
			r.Errorf("after the free, %v has %+v, %v", peer, pool, err)
		}
	}
}

// testUnsharedPeer copies memory that only its own device maps, as a framework's may be. Peer access does not
// extend to it, so it goes through the host.
func testUnsharedPeer(r *fixture) {
	if len(r.devices) < 2 {
		r.Skip("there is one device")
	}
	peer, values := r.devices[1], noise(pipelinedSize, 4)
	owner, err := opaque.Unwrap(peer).AllocUnshared(pipelinedSize)
	r.must(err)
	r.atEnd(func() error { return offload.Free(owner) })
	src, err := accel.Wrap[byte](peer, uintptr(owner.Addr()), pipelinedSize)
	r.must(err)
	r.atEnd(src.Free)
	write(r, src, values)
	dst := alloc[byte](r, device, pipelinedSize)
	r.expectMoved("a copy", r.device, accel.Stats{ToDevice: pipelinedSize}, func() { copyIn(r, queued, dst, src) })
	expect(r, "a copy", dst, values)
}
