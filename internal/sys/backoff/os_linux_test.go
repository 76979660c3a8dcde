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

func TestAThreadMovesToACoreOnlyNowAndThen(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	allowed := Cores()
	core.until.Store(0)
	const tries = 20 // the kernel may move the thread too
	arrived := 0
	allocations := testing.AllocsPerRun(tries-1, func() {
		nextMove.Store(-1)
		target := allowed[arrived%len(allowed)]
		moved := MoveTo(target)
		if now, _ := currentCore(); moved && now == target {
			arrived++
		}
	})
	if arrived < tries/2 || allocations != 0 || !slices.Equal(Cores(), allowed) {
		t.Errorf("it arrived %d times in %d with %v allocations, and may now use the cores %v of %v", arrived, tries, allocations, Cores(), allowed)
	}
	nextMove.Store(int64(Now() + time.Hour))
	defer nextMove.Store(0)
	if MoveTo(allowed[0]) {
		t.Error("it has moved again at once")
	}
}
