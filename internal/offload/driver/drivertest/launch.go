package drivertest

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// A launch is a call in which each destination gets a result of its own.
type launch struct {
	shape      any // describes it in a failure
	dsts, srcs []place
	want       [][]byte // for each destination
	queue      func(dsts, srcs []driver.Addr) error
}

// everyMemory spreads the operands of a launch over all the arenas of a batch.
var everyMemory = []int{managedArena, unsharedArena, pinnedArena, deviceArena, unsharedArena}

func addresses(places []place) (addrs []driver.Addr) {
	for _, p := range places {
		addrs = append(addrs, p.addr())
	}
	return addrs
}

// checkLaunches runs launches that have been laid out in b, and empties b. It reports the first result
// that diff objects to, or else any other byte that has changed.
func (b *batch) checkLaunches(name string, launches []launch, diff func(got, want []byte) error) {
	r := b.owner
	defer b.reset()
	b.upload(name)
	for _, l := range launches {
		dsts, srcs := addresses(l.dsts), addresses(l.srcs)
		if err := l.queue(dsts, srcs); err != nil {
			r.Fatalf("%s, %+v: %v", name, l.shape, err)
		}
		if !slices.Equal(dsts, addresses(l.dsts)) || !slices.Equal(srcs, addresses(l.srcs)) {
			r.Fatalf("%s, %+v: the call changed its caller's slices", name, l.shape)
		}
		clear(dsts) // the back end may not keep them
		clear(srcs)
	}
	b.download(name)
	for _, l := range launches {
		if err := l.verify(diff); err != nil {
			r.Errorf("%s, %+v: %v", name, l.shape, err)
			return
		}
	}
	for i := range b.arenas {
		a := &b.arenas[i]
		if offset := firstDifference(a.after, a.before); offset >= 0 {
			r.Errorf("%s: byte %d of arena %d, far from any operand, has changed", name, offset, i)
		}
	}
}

// verify checks the results. Then it puts back what the destinations held, and looks for changes in and
// around the operands.
func (l launch) verify(diff func(got, want []byte) error) error {
	for i, p := range l.dsts {
		if err := diff(p.after(), l.want[i]); err != nil {
			return fmt.Errorf("destination %d: %w", i, err)
		}
	}
	return checkStrayWrites(l.dsts, l.srcs)
}
