package backoff

import (
	"runtime"
	"slices"
	"testing"
)

func TestMovingLeavesAThreadAllItsCores(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	before := Cores()
	if moveThread(); !slices.Equal(Cores(), before) {
		t.Errorf("it had the cores %v, and has %v", before, Cores())
	}
}
