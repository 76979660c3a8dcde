package cuda

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func TestTemporariesChangeStreamOnlyWhenIdle(t *testing.T) {
	r := newFixture(t)
	d, k := r.device.(*device), kernel(t, fold.Uint8, fold.Sum)
	x, flag := r.operands(2, 256), r.alloc(driver.PinnedMemory, 4)
	onNewStream := func() fixture {
		s, err := d.NewStream()
		r.must(err)
		t.Cleanup(func() { r.must(s.Close()) })
		return fixture{t, d, s}
	}
	second, third := onNewStream(), onNewStream()
	foldOn := func(r fixture, addr driver.Addr, what string, want int) {
		t.Helper()
		srcs := slices.Repeat([]driver.Addr{addr}, maxOperands+1)
		r.must(r.stream.Fill(addr, 1, 1, 256))
		r.must(r.stream.Fold(k, fold.Pass{}, srcs[:1], srcs, 256))
		if got := len(d.temporaries.spare); got != want {
			t.Errorf("after a fold on %s there are %d temporaries, want %d", what, got, want)
		}
	}

	foldOn(third, x[0], "an idle stream", 1)
	third.wait()
	word := (*atomic.Uint32)(flag.Host)
	word.Store(0)
	r.must(r.stream.Await(flag.Addr, 1))
	defer word.Store(1)
	defer time.AfterFunc(10*time.Second, func() { word.Store(1) }).Stop()
	foldOn(r, x[0], "a blocked stream, with the first one's temporary idle", 1)
	foldOn(r, x[0], "the blocked stream again", 1)
	foldOn(second, x[1], "a stream beside the blocked one", 2)
	word.Store(1)
	r.wait()
	second.wait()
}
