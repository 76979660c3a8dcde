package match

import "github.com/gompirun/gompi/internal/sys/list"

// Message is the place of a message in Unexpected.
type Message[T any] struct {
	arrival list.Link[Message[T]]
	links   [patterns]list.Link[Message[T]]
	owner   *T
	key     Key
}

// Unexpected holds the messages that no receive has matched yet. The zero value is empty.
//
// A message is in the index once for each pattern that any receive has used so far. So a program
// pays for wildcards only if it uses them.
type Unexpected[T any] struct {
	arrivals list.List[Message[T]]
	index    Index[Message[T]]
	indexed  [patterns]bool
}

// Empty reports whether there are no messages.
func (u *Unexpected[T]) Empty() bool { return u.arrivals.Empty() }

// Add adds a message that has just arrived.
func (u *Unexpected[T]) Add(m *Message[T], owner *T, key Key) {
	m.owner, m.key = owner, key
	u.arrivals.Push(&m.arrival, m)
	for pat := range patterns {
		if u.indexed[pat] {
			u.addToIndex(m, pat)
		}
	}
}

func (u *Unexpected[T]) addToIndex(m *Message[T], pat pattern) {
	if key, ok := m.key.as(pat); ok {
		u.index.Push(key, &m.links[pat], m)
	}
}

// Remove takes a message out.
func (u *Unexpected[T]) Remove(m *Message[T]) {
	u.arrivals.Remove(&m.arrival)
	for pat := range patterns {
		if l := &m.links[pat]; l.Listed() {
			key, _ := m.key.as(pat)
			u.index.Remove(key, l)
		}
	}
}

// First returns the owner of the oldest message that a receive matches, or nil.
func (u *Unexpected[T]) First(receive Key) *T {
	if u.Empty() {
		return nil
	}
	if pat := receive.pattern(); !u.indexed[pat] {
		u.indexed[pat] = true
		for m := range u.arrivals.All {
			u.addToIndex(m, pat)
		}
	}
	if m := u.index.first(receive); m != nil {
		return m.owner
	}
	return nil
}

// All yields the owners of the messages, oldest first. The loop may remove the one that it has been
// given.
func (u *Unexpected[T]) All(yield func(*T) bool) {
	for m := range u.arrivals.All {
		if !yield(m.owner) {
			return
		}
	}
}
