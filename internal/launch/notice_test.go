package launch

import (
	"syscall"
	"testing"
	"time"
)

func TestCopiesOfANoticeAreMerged(t *testing.T) {
	var filter noticeFilter
	start := time.Now()
	for i, c := range []struct {
		sig   syscall.Signal
		host  string
		after time.Duration
		isNew bool
	}{
		{syscall.SIGUSR2, "a", 0, true},
		{syscall.SIGUSR2, "", 0, false},
		{syscall.SIGXCPU, "b", 0, true},
		{syscall.SIGUSR2, "b", time.Second, false},
		{syscall.SIGUSR2, "b", time.Second, true}, // the scheduler's second notice
		{syscall.SIGUSR2, "a", time.Second, false},
		{syscall.SIGUSR2, "", time.Second + noticeWindow, true},
	} {
		if got := filter.isNew(c.sig, c.host, start.Add(c.after)); got != c.isNew {
			t.Errorf("notice %d, %+v: got %v", i, c, got)
		}
	}
}
