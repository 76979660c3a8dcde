package cuda

import (
	"testing"
	"unsafe"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// deviceWithNotices returns a device that has only its notices, in ordinary memory.
func deviceWithNotices() *device {
	d := new(device)
	d.notices.init(driver.Allocation{Addr: 1 << 40, Host: unsafe.Pointer(new([noticeSlots * cacheLine / 4]uint32))})
	return d
}

var oneBlock = grid{threads: 1, rows: 1, blockThreads: blockThreads}

func TestEachStreamHasANoticeOfItsOwnUntilThereAreNoMore(t *testing.T) {
	d, seen := deviceWithNotices(), map[notice]bool{}
	for range noticeSlots {
		n := (&stream{device: d}).nextNotice(oneBlock)
		if seen[n] || n.slot >= noticeSlots || n.word != 1<<40+driver.Addr(n.slot*cacheLine) || n.value != 1 {
			t.Fatalf("got %+v after %d others", n, len(seen))
		}
		seen[n] = true
	}
	if n := (&stream{device: d}).nextNotice(oneBlock); n != (notice{}) {
		t.Errorf("one stream too many got %+v", n)
	}
}

func TestASlotIsReusedOnlyAfterItsLastNotice(t *testing.T) {
	d := deviceWithNotices()
	s := &stream{device: d}
	pending := s.nextNotice(oneBlock)
	slot := s.slot
	slot.latest = pending
	s.releaseSlot()
	if d.notices.take() == slot {
		t.Error("the slot was taken before its notice arrived")
	}
	slot.word.Store(pending.value)
	if n := s.nextNotice(oneBlock); s.slot != slot || n.value != pending.value+1 {
		t.Errorf("afterwards the notice is %+v, want the one after %+v", n, pending)
	}
}

func TestOnlySmallGridsSendNotices(t *testing.T) {
	s := &stream{device: deviceWithNotices()}
	g := grid{threads: maxNoticeBlocks / 2 * blockThreads, rows: 2, blockThreads: blockThreads}
	atLimit := s.nextNotice(g)
	g.threads++
	if beyond := s.nextNotice(g); atLimit == (notice{}) || beyond != (notice{}) {
		t.Errorf("at the limit the notice is %+v, and beyond it %+v", atLimit, beyond)
	}
}
