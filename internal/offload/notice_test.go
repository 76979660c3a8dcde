package offload

import (
	"testing"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func TestAShortCopyOnTheDeviceEndsWithItsNotice(t *testing.T) {
	d, f := openFake(t, 0)
	x, err := d.Alloc(driver.DeviceMemory, 4*shortMove)
	check(t, err)
	pinned, far := allocOn(t, d, driver.PinnedMemory), 2*shortMove
	withStream(t, d, func(s *SyncStream) {
		for name, c := range map[string]struct {
			dst, src View
			queries  int
		}{
			"one byte":           {x.Range(far, 1), x.Range(0, 1), 0},
			"the longest":        {x.Range(far+4, shortMove), x.Range(0, shortMove), 0},
			"a longer one":       {x.Range(far, shortMove+1), x.Range(0, shortMove+1), 1},
			"a misaligned one":   {x.Range(far+1, 64), x.Range(0, 64), 1},
			"an overlapping one": {x.Range(32, 64), x.Range(0, 64), 1},
			"to the host":        {pinned.Range(0, 64), x.Range(0, 64), 1},
		} {
			f.expectCalls(t, name, driverCalls{done: c.queries}, func() {
				check(t, s.Copy(c.dst, c.src))
				check(t, s.Wait())
			})
		}
	})
}

func TestANoticeCountsOnlyIfItsMoveIsTheLastWork(t *testing.T) {
	d, f := openFake(t, 0)
	x := allocOn(t, d, driver.DeviceMemory)
	var moves Moves
	moves.Copy(x.Range(0, 8), x.Range(8, 8))
	withStream(t, d, func(s *SyncStream) {
		f.expectCalls(t, "a move", driverCalls{}, func() {
			check(t, s.Move(&moves))
			check(t, s.Wait())
		})
		f.expectCalls(t, "a fill behind a move", driverCalls{done: 1}, func() {
			check(t, s.Move(&moves))
			check(t, s.Fill(x, []byte{1}))
			check(t, s.Wait())
		})
	})
}

// A kernel that faults sends no notice, and only the driver can say so.
func TestTheDriverIsAskedWhenNoNoticeComes(t *testing.T) {
	d, f := openFake(t, 0)
	x := allocOn(t, d, driver.DeviceMemory)
	withStream(t, d, func(s *SyncStream) {
		s.drv.(*fakeStream).losesNotices = true
		f.expectCalls(t, "a move", driverCalls{done: 1}, func() {
			check(t, s.Copy(x.Range(0, 8), x.Range(8, 8)))
			check(t, s.Wait())
		})
	})
}
