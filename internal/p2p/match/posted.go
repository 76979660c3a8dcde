package match

import "github.com/gompirun/gompi/internal/sys/list"

// Receive is the place of a receive in Posted.
type Receive[T any] struct {
	link     list.Link[Receive[T]]
	owner    *T
	key      Key
	sequence uint64
}

// Posted holds the receives that no message has matched yet. The zero value is empty.
type Posted[T any] struct {
	index    Index[Receive[T]]
	counts   [patterns]int
	sequence uint64
}

// Add posts a receive, whose key may have wildcards.
func (p *Posted[T]) Add(r *Receive[T], owner *T, key Key) {
	p.sequence++
	r.owner, r.key, r.sequence = owner, key, p.sequence
	p.counts[key.pattern()]++
	p.index.Push(key, &r.link, r)
}

// Remove takes a posted receive out.
func (p *Posted[T]) Remove(r *Receive[T]) {
	p.counts[r.key.pattern()]--
	p.index.Remove(r.key, &r.link)
}

// First returns the owner of the oldest receive that matches a message, or nil.
func (p *Posted[T]) First(message Key) *T {
	var oldest *Receive[T]
	for pat := range patterns {
		if p.counts[pat] == 0 {
			continue
		}
		if key, ok := message.as(pat); ok {
			if r := p.index.first(key); r != nil && (oldest == nil || r.sequence < oldest.sequence) {
				oldest = r
			}
		}
	}
	if oldest == nil {
		return nil
	}
	return oldest.owner
}
