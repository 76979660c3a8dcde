package collector

import (
	"testing"

	"github.com/gompirun/gompi/internal/meter/tracing"
)

const second = 1000 * ms

func distance(a, b int64) int64 { return max(a-b, b-a) }

func TestAClockThatDriftsIsFollowed(t *testing.T) {
	var c clock
	offset := func(at int64) int64 { return 42*second + at/20_000 } // 50 parts in a million
	const end = 4 * maxPoints * 5 * second
	for at := int64(0); at <= end; at += 5 * second {
		c.adjust(at, tracing.Bounds{Least: offset(at) - 20*us, Most: offset(at) + 20*us})
	}
	for at := int64(0); at < end; at += 777 * ms {
		if off := distance(c.convert(at), at+offset(at)); off > us {
			t.Fatalf("at %d the clock is %d ns off", at, off)
		}
	}
	if len(c.points) > maxPoints || c.uncertainty() != 20*us {
		t.Errorf("the clock has %d points, and an uncertainty of %d", len(c.points), c.uncertainty())
	}
}

func TestAPingThatABusyRankDelaysMovesTheClockOnlyAsFarAsItMust(t *testing.T) {
	var c clock
	c.adjust(0, tracing.Bounds{Least: -10 * us, Most: 10 * us})
	c.adjust(5*second, tracing.Bounds{Least: -20 * ms, Most: 10 * us})
	if c.current() != 0 {
		t.Errorf("the offset has become %d", c.current())
	}
	c.adjust(10*second, tracing.Bounds{Least: -20 * ms, Most: -90 * us})
	if c.current() != -100*us {
		t.Errorf("the offset is %d, although it is known to be about %d at most", c.current(), -100*us)
	}
}

func TestTheRanksOfAHostNarrowItsBoundsTogether(t *testing.T) {
	var c clock
	c.adjust(0, tracing.Bounds{Least: 90 * us, Most: 900 * us})
	c.adjust(ms, tracing.Bounds{Least: -700 * us, Most: 110 * us})
	if c.current() != 100*us || c.uncertainty() != 10*us {
		t.Errorf("the offset is %d, give or take %d", c.current(), c.uncertainty())
	}
}
