package match

// Table is a map for keys whose tags tend to be consecutive, as do the tags of many outstanding messages and
// the identifiers of their rendezvous. Such keys share a page, so that even a large table stays in the cache.
// It also gives its memory back when it becomes empty, which Go's maps do not. The zero value is empty.
type Table[V comparable] struct {
	pages map[Key]*page[V]
	spare []*page[V]
	count int
}

const (
	pageBits = 4
	pageSize = 1 << pageBits
	// keptPages is the most pages that an empty table keeps for reuse.
	keptPages = 1 << 10
)

// page holds the values of the keys that differ only in the low bits of their tags.
type page[V comparable] struct {
	values [pageSize]V
	count  int
}

// Numbered returns the key for a number that belongs to no peer, such as that of a rendezvous or a collective.
func Numbered(n uint64) Key { return Key{Tag: int64(n)} }

func (k Key) page() Key { return Key{k.Peer, k.Tag >> pageBits} }
func (k Key) slot() int { return int(k.Tag & (pageSize - 1)) }

// Get returns the value of a key, or the zero value.
func (t *Table[V]) Get(key Key) (value V) {
	if t.count == 0 {
		return value
	}
	if p := t.pages[key.page()]; p != nil {
		value = p.values[key.slot()]
	}
	return value
}

// Set gives a key a value, which is not the zero value.
func (t *Table[V]) Set(key Key, value V) {
	p := t.pages[key.page()]
	if p == nil {
		p = t.addPage(key.page())
	}
	var zero V
	if p.values[key.slot()] == zero {
		p.count++
		t.count++
	}
	p.values[key.slot()] = value
}

func (t *Table[V]) addPage(key Key) (p *page[V]) {
	if last := len(t.spare) - 1; last >= 0 {
		p, t.spare = t.spare[last], t.spare[:last]
	} else {
		p = new(page[V])
	}
	if t.pages == nil {
		t.pages = map[Key]*page[V]{}
	}
	t.pages[key] = p
	return p
}

// Delete removes a key, if it is there.
func (t *Table[V]) Delete(key Key) {
	if t.count == 0 {
		return
	}
	var zero V
	p := t.pages[key.page()]
	if p == nil || p.values[key.slot()] == zero {
		return
	}
	p.values[key.slot()] = zero
	p.count--
	t.count--
	if p.count == 0 {
		delete(t.pages, key.page())
		t.spare = append(t.spare, p)
	}
	if t.count == 0 && len(t.spare) > keptPages {
		*t = Table[V]{}
	}
}

// Len returns the number of keys.
func (t *Table[V]) Len() int { return t.count }
