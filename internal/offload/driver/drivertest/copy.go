package drivertest

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A span is a range of an allocation.
type span struct{ offset, size int }

const spanRoom = 132 << 10

var spans = []span{{0, 1}, {1, 1}, {3, 15}, {16, 16}, {5, 4099}, {256, 4096}, {4, 24<<10 + 1}, {1, 128<<10 + 3}}

func testCopy(r *fixture) {
	data := noise(spanRoom, 1)
	dsts, srcs := r.places(spanRoom), r.places(spanRoom)
	for from, src := range srcs {
		r.must(r.stream.Upload(src.Addr, data))
		for to, dst := range dsts {
			for i, s := range spans[r.scale(4, 0, 0):] {
				source := spans[i].offset * (i % 3)
				want := filled(spanRoom, canary)
				r.must(r.stream.Upload(dst.Addr, want))
				r.must(r.stream.Copy(at(dst, s.offset), at(src, source), s.size))
				copy(want[s.offset:], data[source:][:s.size])
				r.expect(fmt.Sprintf("%s to %s memory, %+v", from, to, s), dst.Addr, want)
			}
		}

		const half = spanRoom/2 - 1
		want := slices.Clone(data)
		copy(want[half:], data[:half])
		r.must(r.stream.Copy(at(src, half), src.Addr, half))
		r.expect("adjacent ranges of "+from+" memory", src.Addr, want)
	}
}

func testFill(r *fixture) {
	const value = 0x84030281
	pattern := []byte{0x81, 0x02, 0x03, 0x84}
	for name, b := range r.places(spanRoom) {
		for _, width := range []int{1, 2, 4} {
			for _, s := range spans[r.scale(4, 0, 0):] {
				offset, count := s.offset*width, (s.size+width-1)/width
				want := filled(spanRoom, canary)
				r.must(r.stream.Upload(b.Addr, want))
				r.must(r.stream.Fill(at(b, offset), value, width, count))
				for i := range count * width {
					want[offset+i] = pattern[i%width]
				}
				r.expect(fmt.Sprintf("%s memory, %d of width %d at %d", name, count, width, offset), b.Addr, want)
			}
		}
	}
}

func testPageable(r *fixture) {
	r.run("Sizes", func(r *fixture) {
		size := r.scale(1<<20, 8<<20, 32<<20)
		b, other := r.alloc(driver.DeviceMemory, size+512), r.newStream()
		for _, s := range append([]span{{7, size}}, spans...) {
			data := noise(s.size+1, uint64(s.size))[1:]
			want := slices.Clone(data)
			r.must(r.stream.Upload(at(b, s.offset), data))
			clear(data)
			// The upload is complete, so a stream that is not ordered with it sees it.
			got := filled(s.size+2, canary)
			r.must(other.Download(got[1:][:s.size], at(b, s.offset)))
			r.equal(fmt.Sprintf("%+v", s), got, slices.Concat([]byte{canary}, want, []byte{canary}))
		}
	})
	r.run("UploadFollows", func(r *fixture) {
		b, g, data := r.alloc(driver.DeviceMemory, blockedWorkSize), r.newBlocker(), noise(blockedWorkSize, 1)
		defer g.block(r.stream, shortWait)()
		r.must(r.stream.Fill(b.Addr, 1, 1, blockedWorkSize))
		r.must(r.stream.Upload(b.Addr, data))
		if g.blocked() {
			r.Error("Upload returned before the stream's earlier work")
		}
		r.expect("the upload after the fill", b.Addr, data)
	})
	r.run("DownloadFollows", func(r *fixture) {
		b, g := r.allocWith(driver.DeviceMemory, noise(blockedWorkSize, 1)), r.newBlocker()
		defer g.block(r.stream, shortWait)()
		r.must(r.stream.Fill(b.Addr, 9, 1, blockedWorkSize))
		r.expect("the download after the fill", b.Addr, filled(blockedWorkSize, 9))
	})
}
