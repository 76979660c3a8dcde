package drivertest

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func copyByMove(s driver.Stream, dst, src driver.Addr, size int) error {
	return s.Move([]driver.Move{{Size: size, Srcs: 1, Dsts: 1}}, []driver.Addr{src, dst})
}

// moved returns the test for the end of a stream's latest move: its notice, or else the stream's Done.
func moved(s driver.Stream) func() (bool, error) {
	return func() (bool, error) {
		if expected, arrived := s.Notice(); expected {
			return arrived, nil
		}
		return s.Done()
	}
}

func testNotice(r *fixture) {
	r.run("FollowsTheBytes", testNoticeFollowsTheBytes)
	r.run("ManyStreams", testNoticesOfManyStreams)
	r.run("ClosedStream", testNoticeOfAClosedStream)
}

// testNoticeFollowsTheBytes looks at the result as soon as the notice is there: with the host, and with
// another stream.
func testNoticeFollowsTheBytes(r *fixture) {
	if expected, arrived := r.stream.Notice(); expected || arrived {
		r.Errorf("before any move, a notice is expected: %v, and has arrived: %v", expected, arrived)
	}
	largest, other := r.scale(64<<10, 256<<10, 16<<20), r.newStream()
	src := r.alloc(driver.DeviceMemory, largest)
	onHost, onDevice := r.alloc(driver.PinnedMemory, largest), r.alloc(driver.DeviceMemory, largest)
	for round := range r.scale(2, 3, 20) {
		for size := 1; size <= largest; size *= 4 {
			value := byte(size/3 + round)
			r.must(r.stream.Fill(src.Addr, uint32(value), 1, size))
			r.must(copyByMove(r.stream, onHost.Addr, src.Addr, size))
			if expected, _ := r.stream.Notice(); size == 1 && !expected && r.device.Info().ShortMove > 0 {
				r.Fatal("a move of one byte sends no notice")
			}
			r.must(poll(moved(r.stream)))
			if last := hostBytes(onHost)[size-1]; last != value {
				r.Fatalf("at the notice, the last of %d bytes is %#x, want %#x", size, last, value)
			}
			r.equal("on the host", hostBytes(onHost)[:size], filled(size, value))

			got := make([]byte, size)
			r.must(copyByMove(r.stream, onDevice.Addr, src.Addr, size))
			r.must(poll(moved(r.stream)))
			r.must(other.Download(got, onDevice.Addr))
			r.equal("on another stream", got, filled(size, value))
		}
	}
}

// testNoticesOfManyStreams has more streams than a back end is likely to have notices for.
func testNoticesOfManyStreams(r *fixture) {
	const size = 32 << 10
	streams := make([]driver.Stream, r.scale(4, 8, 100))
	data := noise(len(streams)*size, 1)
	src, dst := r.allocWith(driver.DeviceMemory, data), r.alloc(driver.PinnedMemory, len(data))
	for i := range streams {
		streams[i] = r.newStream()
	}
	for range 3 {
		clear(hostBytes(dst))
		for i, s := range streams {
			r.must(copyByMove(s, at(dst, i*size), at(src, i*size), size))
		}
		for i, s := range streams {
			r.must(poll(moved(s)))
			r.equal(fmt.Sprint("stream ", i), hostBytes(dst)[i*size:][:size], data[i*size:][:size])
		}
	}
}

// testNoticeOfAClosedStream checks that a notice which is still to come is not taken for a later stream's.
func testNoticeOfAClosedStream(r *fixture) {
	x, reached := r.alloc(driver.DeviceMemory, 4), r.newEvent()
	first, second := r.newBlocker(), r.newBlocker()
	closed, err := r.device.NewStream()
	r.must(err)
	defer first.block(closed, shortWait)()
	r.must(copyByMove(closed, at(x, 1), x.Addr, 1))
	r.must(closed.Record(reached))
	r.must(closed.Close())

	defer second.block(r.stream, unblockAfter)()
	r.must(copyByMove(r.stream, at(x, 3), at(x, 2), 1))
	first.unblock()
	r.must(poll(reached.Done))
	r.expectBlocked("a move on a blocked stream", moved(r.stream))
	second.unblock()
	r.must(poll(moved(r.stream)))
}
