package backoff

import (
	"runtime"
	"slices"
	"testing"
	"time"
)

func TestAThreadMovesAndKeepsAllItsCores(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	allowed := Cores()
	if len(allowed) < 2 {
		t.Skip("needs two cores")
	}
	// The kernel may move the thread too, so not every try has to show a change.
	const tries = 20
	moved := 0
	for range tries {
		before, _ := currentCore()
		moveThread()
		if after, _ := currentCore(); after != before {
			moved++
		}
	}
	if moved < tries/2 || !slices.Equal(Cores(), allowed) {
		t.Errorf("it moved %d times in %d, and may now use the cores %v of %v", moved, tries, Cores(), allowed)
	}
}

func TestAThreadGoesHomeOnlyNowAndThen(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	allowed := Cores()
	if len(allowed) < 2 {
		t.Skip("needs two cores")
	}
	defer SetPlace(0, 0)
	defer nextMove.Store(0)
	core.until.Store(0)
	// tryOtherCore reports whether the thread has gone to a home on another core.
	tryOtherCore := func() bool {
		here, _ := currentCore()
		target := allowed[(slices.Index(allowed, here)+1)%len(allowed)]
		home.core.Store(int32(target) + 1)
		goHome(Now())
		now, _ := currentCore()
		return now == target
	}
	const tries = 20 // the kernel may move the thread too
	var arrived, arrivedTooSoon int
	allocations := testing.AllocsPerRun(tries-1, func() {
		nextMove.Store(-1)
		if tryOtherCore() {
			arrived++
		}
		nextMove.Store(int64(Now() + time.Hour))
		if tryOtherCore() {
			arrivedTooSoon++
		}
	})
	if arrived < tries/2 || arrivedTooSoon > tries/2 || allocations != 0 || !slices.Equal(Cores(), allowed) {
		t.Errorf("of %d tries %d arrived, and %d too soon, with %v allocations; it may now use the cores %v of %v",
			tries, arrived, arrivedTooSoon, allocations, Cores(), allowed)
	}
}

func TestTheYieldsOfACrowdedRankTakeItHome(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	allowed := Cores()
	if len(allowed) < 2 {
		t.Skip("needs two cores")
	}
	defer SetRanks(1, Crowded())
	defer SetPlace(0, 0)
	defer nextMove.Store(0)
	SetRanks(1, true)
	nextMove.Store(0)
	for range 20 { // the kernel may move the thread home first
		here, _ := currentCore()
		other := (slices.Index(allowed, here) + 1) % len(allowed)
		SetPlace(2*other, 2*len(allowed))
		for range homeAfter {
			yieldThread(Now() + time.Hour) // it then counts as short, whatever else the machine runs
		}
		if nextMove.Load() != 0 {
			return
		}
	}
	t.Error("the thread never went home")
}
