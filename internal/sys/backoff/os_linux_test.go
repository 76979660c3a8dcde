package backoff

import (
	"runtime"
	"slices"
	"testing"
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
