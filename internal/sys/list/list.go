// Package list is a doubly linked list whose links are fields of its values, so that adding and
// removing a value allocate nothing and take constant time. It is not safe for concurrent use.
package list

// Link is the place of a value in one list at a time. The zero value is in none.
type Link[T any] struct {
	prev, next *Link[T]
	value      *T
}

// Listed reports whether the link is in a list.
func (l *Link[T]) Listed() bool { return l.value != nil }

// List holds values in the order in which they were pushed. The zero value is empty. A list may be
// moved, since no link points at it.
//
// Invariant: the links form a circle, in which the last comes before the first.
type List[T any] struct{ first *Link[T] }

// Empty reports whether the list has no values.
func (q *List[T]) Empty() bool { return q.first == nil }

// First returns the oldest value, or nil.
func (q *List[T]) First() *T {
	if q.first == nil {
		return nil
	}
	return q.first.value
}

// Last returns the newest value, or nil.
func (q *List[T]) Last() *T {
	if q.first == nil {
		return nil
	}
	return q.first.prev.value
}

// Push adds a value at the back, by a link of it that is in no list.
func (q *List[T]) Push(l *Link[T], value *T) {
	l.value = value
	if q.first == nil {
		l.prev, l.next, q.first = l, l, l
		return
	}
	l.prev, l.next = q.first.prev, q.first
	l.prev.next, l.next.prev = l, l
}

// Remove takes a link out of the list. It does nothing for a link that is in no list.
func (q *List[T]) Remove(l *Link[T]) {
	switch {
	case l.value == nil:
		return
	case l.next == l:
		q.first = nil
	case q.first == l:
		q.first = l.next
	}
	l.prev.next, l.next.prev = l.next, l.prev
	*l = Link[T]{}
}

// Pop removes and returns the oldest value, or nil.
func (q *List[T]) Pop() *T {
	value := q.First()
	if value != nil {
		q.Remove(q.first)
	}
	return value
}

// All yields the values, oldest first. The loop may remove the value that it has been given, and no
// other.
func (q *List[T]) All(yield func(*T) bool) {
	if q.first == nil {
		return
	}
	for l, last := q.first, q.first.prev; ; {
		next := l.next
		if !yield(l.value) || l == last {
			return
		}
		l = next
	}
}
