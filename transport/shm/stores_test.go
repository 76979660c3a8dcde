package shm

import (
	"bytes"
	"testing"
	"time"
)

func TestARingIsWrittenPastTheCacheOnlyWhileThatIsFarFaster(t *testing.T) {
	var s ringStores
	for _, c := range []struct {
		times [trials]time.Duration // through the cache and past it in turn
		want  bool
	}{
		{[trials]time.Duration{1300, 200, 1400, 900, 1350, 210}, true},
		{[trials]time.Duration{9000, 200, 320, 200, 600, 210}, false},
	} {
		s.count = period - trials
		for _, took := range c.times {
			s.noteTrial(took)
		}
		if s.bypass != c.want || s.count != 0 {
			t.Errorf("after the times %v the state is %+v", c.times, s)
		}
	}
}

func TestBothWaysCopyBodiesOfAnyAlignment(t *testing.T) {
	src, dst := bytes.Repeat([]byte("0123456"), 2*timedFrom/7), make([]byte, 2*timedFrom)
	s := ringStores{bypass: true}
	for i := range period {
		clear(dst)
		into := dst[i%70:][:timedFrom+i]
		s.copy(into, src)
		if !bytes.Equal(into, src[:len(into)]) || dst[i%70+len(into)] != 0 {
			t.Fatalf("body %d is wrong", i)
		}
	}
	if s.count != 0 || s.least[1] == 0 {
		t.Errorf("after a period the state is %+v", s)
	}
}
