package drivertest

import (
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A child is this test binary again, in Main, importing what it is told to.
type child struct {
	requests *gob.Encoder
	replies  *gob.Decoder
	pipe     *os.File // under replies
}

func (r *fixture) startChild() *child {
	self, err := os.Executable()
	r.must(err)
	read, write, err := os.Pipe()
	r.must(err)
	atEnd(r.T, read.Close)
	defer write.Close()
	// Should TestMain not call Main, the child runs no test and ends.
	cmd := exec.Command(self, "-test.run=^$")
	cmd.Env = append(os.Environ(), childVariable+"=1")
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = os.Stderr, os.Stderr, []*os.File{write}
	stdin, err := cmd.StdinPipe()
	r.must(err)
	r.must(cmd.Start())
	atEnd(r.T, func() error {
		defer time.AfterFunc(timeout, func() { _ = cmd.Process.Kill() }).Stop() // Wait then reports it
		return errors.Join(stdin.Close(), cmd.Wait())
	})
	return &child{requests: gob.NewEncoder(stdin), replies: gob.NewDecoder(read), pipe: read}
}

// try returns the child's reply, whatever it says.
func (c *child) try(r *fixture, req request) (rep reply) {
	r.Helper()
	r.must(c.pipe.SetReadDeadline(time.Now().Add(timeout)))
	r.must(c.requests.Encode(req))
	if err := c.replies.Decode(&rep); err != nil {
		r.Fatalf("the child did not reply (TestMain must call drivertest.Main): %v", err)
	}
	if want := r.devices[req.Device].Info().UUID; rep.UUID != want {
		r.Errorf("device %d is %x in the child and %x here", req.Device, rep.UUID, want)
	}
	return rep
}

func (c *child) ask(r *fixture, req request) reply {
	r.Helper()
	rep := c.try(r, req)
	if rep.Error != "" {
		r.Fatalf("in the child: %s", rep.Error)
	}
	return rep
}

func (r *fixture) export(b driver.Allocation, device int) request {
	r.Helper()
	h, err := r.device.Export(b)
	r.must(err)
	return request{Action: importMemory, Device: device, Handle: h, Size: b.Size}
}

// exchange checks that each process sees what the other writes to allocations, which are all
// that the child has imported on device.
func (c *child) exchange(r *fixture, device int, seed uint64, blocks ...driver.Allocation) {
	r.Helper()
	var data [][]byte
	for i, b := range blocks {
		data = append(data, noise(b.Size, seed<<8+uint64(i)))
		r.must(r.stream.Upload(b.Addr, data[i]))
	}
	rep := c.ask(r, request{Action: doubleAll, Device: device})
	for i, b := range blocks {
		if rep.Checksums[i] != crc32.ChecksumIEEE(data[i]) {
			r.Errorf("exchange %d: the child sees other bytes in allocation %d, %+v", seed, i, b)
		}
		r.expect(fmt.Sprintf("exchange %d: the child's result in allocation %d", seed, i), b.Addr, doubled(data[i]))
	}
}

// share has the child import allocations, exchange twice through one mapping, and release them.
func (c *child) share(r *fixture, device int, blocks ...driver.Allocation) {
	r.Helper()
	defer c.ask(r, request{Action: releaseAll, Device: device})
	for _, b := range blocks {
		c.ask(r, r.export(b, device))
	}
	c.exchange(r, device, 1, blocks...)
	c.exchange(r, device, 2, blocks...)
}

func testSharing(r *fixture) {
	r.need(driver.Sharing)
	if runtime.GOOS != "linux" {
		r.Skip("devices are shared between processes on Linux")
	}
	c := r.startChild()
	r.run("OneBlockTwice", func(r *fixture) {
		b := r.alloc(driver.DeviceMemory, 2<<20+5)
		c.share(r, 0, b)
		c.share(r, 0, b)
	})
	r.run("TwoImportsAtOnce", func(r *fixture) { testTwoImports(r, c) })
	r.run("SmallBlocks", func(r *fixture) {
		// A driver carves these from one larger piece. Those in between stay private.
		var exported, private []driver.Allocation
		for _, size := range []int{1, 8, 8, 256, 1000, 4096, 70000} {
			private = append(private, r.allocWith(driver.DeviceMemory, filled(size, canary)))
			exported = append(exported, r.alloc(driver.DeviceMemory, size))
		}
		c.share(r, 0, exported...)
		c.share(r, 0, exported[3], exported[1])
		for _, b := range private {
			r.expect("an allocation that was not exported", b.Addr, filled(b.Size, canary))
		}
	})
	r.run("OtherMemory", func(r *fixture) {
		for name, b := range r.places(4096) {
			if _, err := r.device.Export(b); err == nil {
				c.share(r, 0, b)
			} else if name == "device" || !errors.Is(err, driver.ErrUnsupported) {
				r.Errorf("exporting %s memory: %v", name, err)
			}
		}
		r.warmUp() // the device is still usable
	})
	r.run("Churn", func(r *fixture) { testChurn(r, c) })
	for index := 1; index < len(r.devices); index++ {
		r.run(fmt.Sprintf("ToDevice%d", index), func(r *fixture) {
			b := r.alloc(driver.DeviceMemory, 4099)
			if r.devices[index].Reach(r.device) {
				c.share(r, index, b)
				testImportsOnTwoDevices(r, c, index, b)
			} else if rep := c.try(r, r.export(b, index)); !rep.Unsupported {
				r.Errorf("importing from a device out of reach gives %q, want ErrUnsupported", rep.Error)
			}
		})
	}
}

// testTwoImports has the child import a handle twice. Either import lasts until it is released itself.
func testTwoImports(r *fixture, c *child) {
	data := noise(2<<20+5, 1)
	b := r.allocWith(driver.DeviceMemory, data)
	defer c.ask(r, request{Action: releaseAll})
	req := r.export(b, 0)
	c.ask(r, req)
	c.ask(r, req)
	got := c.ask(r, request{Action: doubleAll}).Checksums
	if want := []uint32{crc32.ChecksumIEEE(data), crc32.ChecksumIEEE(doubled(data))}; !slices.Equal(got, want) {
		r.Errorf("the child sees the checksums %x, want %x: the second import must show the work on the first", got, want)
	}
	r.expect("the work through both imports", b.Addr, doubled(doubled(data)))
	c.ask(r, request{Action: releaseOldest})
	c.exchange(r, 0, 2, b)
}

// testImportsOnTwoDevices has the child import b on its own device and on another at the same time.
func testImportsOnTwoDevices(r *fixture, c *child, other int, b driver.Allocation) {
	for _, device := range []int{0, other} {
		defer c.ask(r, request{Action: releaseAll, Device: device})
		c.ask(r, r.export(b, device))
	}
	c.exchange(r, 0, 1, b)
	c.exchange(r, other, 2, b)
	c.ask(r, request{Action: releaseAll})
	c.exchange(r, other, 3, b)
}

// testChurn allocates, shares and frees, so that addresses come back with new memory
// behind them.
func testChurn(r *fixture, c *child) {
	rounds := r.scale(4, 80, 200)
	var before int64
	for round := range rounds {
		b, err := r.device.Alloc(driver.DeviceMemory, cyclic([]int{1 << 20, 3 << 20, 1 << 20}, round))
		r.must(err)
		c.ask(r, r.export(b, 0))
		c.exchange(r, 0, uint64(round), b)
		c.ask(r, request{Action: releaseAll})
		r.must(r.device.Release(b))
		if round == 0 {
			before = r.freeMemory()
		}
	}
	if lost := before - r.freeMemory(); lost > 64<<20 {
		r.Errorf("%d rounds lost %d bytes of device memory", rounds, lost)
	}
}
