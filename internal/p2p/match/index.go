package match

import "github.com/gompirun/gompi/internal/sys/list"

// Index holds one queue for each key. One of the queues is outside the map, since most programs have
// only one key waiting at a time. The zero value is empty.
type Index[T any] struct {
	key   Key
	queue list.List[T]
	more  Table[list.List[T]]
}

// Queue returns the values with a key, oldest first. The caller only reads the list.
func (x *Index[T]) Queue(k Key) list.List[T] {
	if x.key == k && !x.queue.Empty() {
		return x.queue
	}
	return x.more.Get(k)
}

// first returns the oldest value with a key, or nil.
func (x *Index[T]) first(k Key) *T {
	queue := x.Queue(k)
	return queue.First()
}

// Push adds a value behind the others with its key.
func (x *Index[T]) Push(k Key, l *list.Link[T], value *T) {
	if x.key == k && !x.queue.Empty() {
		x.queue.Push(l, value)
		return
	}
	switch queue := x.more.Get(k); {
	case !queue.Empty():
		queue.Push(l, value) // which leaves the list's first link as it is
	case x.queue.Empty():
		x.key = k
		x.queue.Push(l, value)
	default:
		queue.Push(l, value)
		x.more.Set(k, queue)
	}
}

// Remove takes out a value that was pushed with this key.
func (x *Index[T]) Remove(k Key, l *list.Link[T]) {
	if x.key == k && !x.queue.Empty() {
		x.queue.Remove(l)
		return
	}
	queue := x.more.Get(k)
	queue.Remove(l)
	if queue.Empty() {
		x.more.Delete(k)
	} else {
		x.more.Set(k, queue)
	}
}
