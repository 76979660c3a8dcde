package shmem

// Mappings maps neighbours' buffers on demand. A mapping shows whatever is at its place in the file, so
// it is never out of date, and it keeps no freed page alive. All the Mappings of a Segment share one
// cache, so mapping a buffer again is cheap. One goroutine at a time may use a Mappings.
type Mappings struct {
	cache *mapCache
	held  []*mapping
}

// NewMappings returns an empty set of mappings on s.
func (s *Segment) NewMappings() *Mappings { return &Mappings{cache: &s.cache} }

// Map returns the bytes of an extent from Alloc, which stay mapped until Trim or Close.
func (m *Mappings) Map(e Extent) ([]byte, error) {
	held, err := m.cache.acquire(e)
	if err != nil {
		return nil, err
	}
	m.held = append(m.held, held)
	return held.bytes, nil
}

// Trim hands all that Map has returned back to the cache, which may unmap it. The caller should not put
// that off, since until then a buffer stays mapped even if its owner has freed it.
func (m *Mappings) Trim() {
	if len(m.held) > 0 {
		m.cache.release(m.held)
		clear(m.held)
		m.held = m.held[:0]
	}
}

// Close is the last Trim.
func (m *Mappings) Close() { m.Trim() }
