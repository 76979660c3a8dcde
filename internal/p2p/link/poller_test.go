package link

import (
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

func TestAWakeEndsOneSleep(t *testing.T) {
	p, err := NewPoller()
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	for range 3 {
		p.Wake()
		p.Wake()
		if !p.Sleep(backoff.For(time.Minute)) || p.Sleep(backoff.For(time.Millisecond)) {
			t.Fatal("a Wake before Sleep is lost, or ends more than one sleep")
		}
		go p.Wake()
		// A signal may end a sleep too.
		for tries := 1; !p.Sleep(backoff.For(time.Minute)); tries++ {
			if tries == 2 {
				t.Fatal("a Wake from another goroutine is lost")
			}
		}
	}
	p.Ready()
	if !p.Sleep(backoff.For(time.Minute)) || p.Sleep(backoff.For(time.Millisecond)) {
		t.Error("Ready does not end exactly one sleep")
	}
}
