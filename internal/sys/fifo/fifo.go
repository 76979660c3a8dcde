// Package fifo is a first-in, first-out queue that stops allocating once it has grown to its
// working size. It is not safe for concurrent use.
package fifo

import "slices"

// Queue holds values in the order of their arrival. The zero value is empty.
type Queue[T any] struct {
	items []T // the queue is items[first:]
	first int
}

// Len returns the number of values in the queue.
func (q *Queue[T]) Len() int { return len(q.items) - q.first }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if q.first > len(q.items)/2 {
		q.items = slices.Delete(q.items, 0, q.first)
		q.first = 0
	}
	q.items = append(q.items, v)
}

// Pop removes and returns the oldest value, and reports whether there was one.
func (q *Queue[T]) Pop() (v T, ok bool) {
	if q.Len() == 0 {
		return v, false
	}
	var zero T
	v, q.items[q.first] = q.items[q.first], zero
	q.first++
	return v, true
}

// Values returns the values, oldest first. The slice is valid until the queue changes.
func (q *Queue[T]) Values() []T { return q.items[q.first:] }

// Delete removes the value at index i of Values.
func (q *Queue[T]) Delete(i int) { q.items = slices.Delete(q.items, q.first+i, q.first+i+1) }
