package match

// Table is a map that gives its memory back when it becomes empty, which Go's maps do not. The zero
// value is empty.
type Table[K comparable, V any] struct {
	entries map[K]V
	large   bool
}

// keptEntries is the most entries whose memory an empty table keeps for reuse.
const keptEntries = 1 << 12

// Get returns the value of a key, or the zero value.
func (t *Table[K, V]) Get(key K) (value V) {
	if len(t.entries) > 0 {
		value = t.entries[key]
	}
	return value
}

// Set gives a key a value.
func (t *Table[K, V]) Set(key K, value V) {
	if t.entries == nil {
		t.entries = map[K]V{}
	}
	t.entries[key] = value
	t.large = t.large || len(t.entries) > keptEntries
}

// Delete removes a key, if it is there.
func (t *Table[K, V]) Delete(key K) {
	delete(t.entries, key)
	if t.large && len(t.entries) == 0 {
		*t = Table[K, V]{}
	}
}

// Len returns the number of keys.
func (t *Table[K, V]) Len() int { return len(t.entries) }
