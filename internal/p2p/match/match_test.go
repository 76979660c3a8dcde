package match

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/test/seed"
)

// entry is a receive or a message.
type entry struct {
	key     Key
	receive Receive[entry]
	message Message[entry]
}

func matches(receive, message Key) bool {
	if message.Tag < 0 {
		return receive == message
	}
	return (receive.Peer == AnyPeer || receive.Peer == message.Peer) && (receive.Tag == AnyTag || receive.Tag == message.Tag)
}

// comparison holds the same entries in the package's tables and in slices, oldest first.
type comparison struct {
	t                  *testing.T
	posted             Posted[entry]
	unexpected         Unexpected[entry]
	receives, messages []*entry
}

func oldest(entries []*entry, wanted func(*entry) bool) *entry {
	if i := slices.IndexFunc(entries, wanted); i >= 0 {
		return entries[i]
	}
	return nil
}

func (c *comparison) arrive(key Key) {
	want := oldest(c.receives, func(r *entry) bool { return matches(r.key, key) })
	switch got := c.posted.First(key); {
	case got != want:
		c.t.Fatalf("the message %v matches the receive %p, want %p", key, got, want)
	case got != nil:
		c.removeReceive(got)
	default:
		m := &entry{key: key}
		c.unexpected.Add(&m.message, m, key)
		c.messages = append(c.messages, m)
	}
}

func (c *comparison) post(key Key) {
	want := oldest(c.messages, func(m *entry) bool { return matches(key, m.key) })
	switch got := c.unexpected.First(key); {
	case got != want:
		c.t.Fatalf("the receive %v matches the message %p, want %p", key, got, want)
	case got != nil:
		c.removeMessage(got)
	default:
		r := &entry{key: key}
		c.posted.Add(&r.receive, r, key)
		c.receives = append(c.receives, r)
	}
}

func (c *comparison) removeReceive(r *entry) {
	c.posted.Remove(&r.receive)
	c.receives = slices.DeleteFunc(c.receives, func(e *entry) bool { return e == r })
}

func (c *comparison) removeMessage(m *entry) {
	c.unexpected.Remove(&m.message)
	c.messages = slices.DeleteFunc(c.messages, func(e *entry) bool { return e == m })
}

// drain removes all entries, and checks that nothing is left of them.
func (c *comparison) drain() {
	if got := slices.Collect(c.unexpected.All); !slices.Equal(got, c.messages) || c.unexpected.Empty() != (len(got) == 0) {
		c.t.Fatalf("the messages are %v, want %v", got, c.messages)
	}
	for m := range c.unexpected.All {
		c.unexpected.Remove(&m.message)
	}
	for _, r := range c.receives {
		c.posted.Remove(&r.receive)
	}
	p, u := &c.posted, &c.unexpected
	if !u.Empty() || !u.index.queue.Empty() || u.index.more.Len() > 0 {
		c.t.Fatal("messages are left")
	}
	if p.counts != [patterns]int{} || !p.index.queue.Empty() || p.index.more.Len() > 0 {
		c.t.Fatal("receives are left")
	}
}

func randomKey(random *rand.Rand, spread int) Key {
	key := Key{Peer: random.IntN(spread), Tag: random.Int64N(int64(spread))}
	if random.IntN(5) == 0 {
		key.Tag = CollectiveTag(uint64(key.Tag), random.IntN(2))
	}
	return key
}

func withWildcards(random *rand.Rand, key Key) Key {
	if IsUserTag(key.Tag) && random.IntN(3) == 0 {
		key.Peer = AnyPeer
	}
	if random.IntN(3) == 0 {
		key.Tag = AnyTag
	}
	return key
}

func TestMatchingAgreesWithALinearSearch(t *testing.T) {
	const rounds, steps = 200, 200
	random := rand.New(rand.NewPCG(seed.Fresh(t), 0))
	for range rounds {
		c := &comparison{t: t}
		// Wildcards begin in the middle, when messages are waiting that are not indexed for them.
		spread, arrivals, wildcardsFrom := 1+random.IntN(5), 2+random.IntN(7), random.IntN(steps)
		for step := range steps {
			switch key, choice := randomKey(random, spread), random.IntN(12); {
			case choice == 10 && len(c.receives) > 0:
				c.removeReceive(c.receives[random.IntN(len(c.receives))])
			case choice == 11 && len(c.messages) > 0:
				c.removeMessage(c.messages[random.IntN(len(c.messages))])
			case choice < arrivals:
				c.arrive(key)
			case step < wildcardsFrom:
				c.post(key)
			default:
				c.post(withWildcards(random, key))
			}
		}
		c.drain()
	}
}

func TestAWildcardNeverMatchesACollective(t *testing.T) {
	const peer = 3
	seen := map[int64]bool{}
	for _, seq := range []uint64{0, 1, 1 << 29, 1<<30 - 1} {
		for _, slab := range []int{0, 1, math.MaxInt32, math.MinInt32, -1} {
			key := Key{peer, CollectiveTag(seq, slab)}
			if IsUserTag(key.Tag) || key.Tag == AnyTag || seen[key.Tag] || key.Tag != CollectiveTag(seq|0xff<<30, slab) {
				t.Fatalf("collective %d has the tag %#x for slab %d", seq, key.Tag, slab)
			}
			seen[key.Tag] = true

			c := &comparison{t: t}
			c.post(Key{peer, AnyTag})
			c.arrive(key)
			c.post(Key{peer, AnyTag})
			c.post(Key{AnyPeer, AnyTag})
			c.arrive(key)
			if len(c.receives) != 3 || len(c.messages) != 2 || c.unexpected.First(key) != c.messages[0] {
				t.Fatalf("with the tag %#x, %d receives and %d messages are left", key.Tag, len(c.receives), len(c.messages))
			}
		}
	}
}

func TestLargeTablesShrinkOnceTheyAreEmpty(t *testing.T) {
	for keys, kept := range map[int]bool{keptPages: true, 2 * keptPages * pageSize: false} {
		c := &comparison{t: t}
		for tag := range int64(keys) {
			e := &entry{key: Key{Tag: tag}}
			c.posted.Add(&e.receive, e, e.key)
			c.unexpected.Add(&e.message, e, e.key)
			c.receives, c.messages = append(c.receives, e), append(c.messages, e)
		}
		last := c.messages[keys-1]
		if c.posted.First(last.key) != last || c.unexpected.First(last.key) != last {
			t.Errorf("the last of %d keys is not found", keys)
		}
		c.drain()
		if p, u := c.posted.index.more.pages != nil, c.unexpected.index.more.pages != nil; p != kept || u != kept {
			t.Errorf("after %d keys, the receives keep their map: %t, and the messages: %t", keys, p, u)
		}
	}
}

func TestMatchingAllocatesNothing(t *testing.T) {
	var posted Posted[entry]
	var unexpected Unexpected[entry]
	entries := make([]entry, 3)
	allocations := testing.AllocsPerRun(10, func() {
		for i := range entries {
			e := &entries[i]
			posted.Add(&e.receive, e, Key{Peer: i})
			unexpected.Add(&e.message, e, Key{Peer: i})
		}
		for i := range entries {
			posted.Remove(&posted.First(Key{Peer: i}).receive)
			unexpected.Remove(&unexpected.First(Key{AnyPeer, AnyTag}).message)
		}
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
