package shmem

import "golang.org/x/sys/unix"

// maxMappings bounds the mappings of neighbours' buffers that are kept for reuse.
const maxMappings = 1024

// Mappings maps neighbours' buffers on demand. A mapping shows whatever is at its place
// in the file, so it is never stale, and it keeps no freed page alive.
// One goroutine at a time may use it.
type Mappings struct {
	segment *Segment
	mapped  map[Extent][]byte
}

// NewMappings returns an empty set of mappings on s.
func (s *Segment) NewMappings() *Mappings {
	return &Mappings{segment: s, mapped: map[Extent][]byte{}}
}

// Map returns the bytes of e, which stay mapped until Trim or Close.
func (m *Mappings) Map(e Extent) ([]byte, error) {
	if b, ok := m.mapped[e]; ok {
		return b, nil
	}
	b, err := m.segment.mmap(e)
	if err == nil {
		m.mapped[e] = b
	}
	return b, err
}

// Trim unmaps everything if there are too many mappings.
func (m *Mappings) Trim() {
	if len(m.mapped) > maxMappings {
		m.Close()
	}
}

// Close unmaps everything.
func (m *Mappings) Close() {
	for _, b := range m.mapped {
		_ = unix.Munmap(b) // fails only for a slice that Mmap did not return
	}
	clear(m.mapped)
}
