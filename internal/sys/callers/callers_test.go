//go:build amd64 || arm64

package callers

import (
	"fmt"
	"runtime"
	"testing"
)

func nextLine() string {
	_, _, line, _ := runtime.Caller(1)
	return fmt.Sprint("callers_test.go:", line+1)
}

func TestTheSiteIsTheInnermostLineOutsideTheLibrary(t *testing.T) {
	var s Stack
	for _, frames := range []int{Depth, 1} {
		want := nextLine()
		s.Capture(frames) // this call is inlined
		if got := s.Site(); got != want && frames == Depth {
			t.Errorf("with %d frames the site is %q, want %q", frames, got, want)
		}
	}
	if s[0] == 0 || s[1] != 0 {
		t.Errorf("a capture of one frame leaves %x", s)
	}
}

func TestACaptureEndsWithItsGoroutine(t *testing.T) {
	s, done := Stack{Depth - 1: 1}, make(chan struct{})
	go func() {
		defer close(done)
		s.Capture(Depth)
	}()
	<-done
	var last runtime.Frame
	for i := 0; s[i] != 0; i++ {
		last, _ = runtime.CallersFrames(s[i : i+1]).Next()
	}
	if last.Function != "runtime.goexit" {
		t.Errorf("the outermost frame is %s", last.Function)
	}
}

func TestAnEmptyStackHasNoSite(t *testing.T) {
	if site := new(Stack).Site(); site != "" {
		t.Errorf("the site is %q", site)
	}
}
