package match

import "github.com/gompirun/gompi/internal/sys/list"

// index holds one queue for each key. One of the queues is outside the map, since most programs have
// only one key waiting at a time.
type index[T any] struct {
	key   Key
	queue list.List[T]
	more  Table[list.List[T]]
}

// first returns the oldest value with a key, or nil.
func (x *index[T]) first(k Key) *T {
	if x.key == k && !x.queue.Empty() {
		return x.queue.First()
	}
	queue := x.more.Get(k)
	return queue.First()
}

func (x *index[T]) push(k Key, l *list.Link[T], value *T) {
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

func (x *index[T]) remove(k Key, l *list.Link[T]) {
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
