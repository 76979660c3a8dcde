package match

import "math/bits"

// How much one read may take when nobody knows what comes next. Copying that much costs
// about as much as another read.
const socketAhead, pipeAhead = 32 << 10, 256

// reader cuts a link's bytes into heads and bodies.
type reader struct {
	buf      []byte
	from, to int // the bytes of buf that have been read and not used

	into []byte // where the rest of the present body goes
	skip int    // how many of its bytes go nowhere after that
}

// expect says that a body of size bytes comes next, of which into takes what it can.
func (r *reader) expect(into []byte, size int) {
	r.into = into[:min(len(into), size)]
	r.skip = size - len(r.into)
}

// fill reads once, and reports how much and whether the link may hold more. It is called
// when what was read before has been used as far as it can be.
func (r *reader) fill(link Link, readAhead int) (n int, more bool, err error) {
	if r.buf == nil {
		r.buf = make([]byte, longHead+readAhead)
	}
	r.from, r.to = 0, copy(r.buf, r.buf[r.from:r.to])
	direct, ahead := r.into, r.buf[r.to:]
	switch {
	case len(direct) > maxData:
		direct, ahead = direct[:maxData], nil
	case len(direct) > 0:
		ahead = ahead[:longHead] // another long body is likely to follow
	}
	n, err = link.Read(direct, ahead)
	placed := min(n, len(direct))
	r.into = r.into[placed:]
	r.to += n - placed
	return n, n == len(direct)+len(ahead), err
}

// finishBody uses what has been read of the present body, and reports whether that is all.
func (r *reader) finishBody() bool {
	n := copy(r.into, r.buf[r.from:r.to])
	r.into, r.from = r.into[n:], r.from+n
	if len(r.into) > 0 {
		return false
	}
	n = min(r.skip, r.to-r.from)
	r.into, r.skip, r.from = nil, r.skip-n, r.from+n
	return r.skip == 0
}

func (r *reader) nextHead(h *head) (bool, error) {
	n, err := h.decode(r.buf[r.from:r.to])
	r.from += n
	return n > 0, err
}

// spares keeps early messages for reuse, by the power of two that holds their bytes.
type spares struct {
	classes [32][]*early
	bytes   int
}

const (
	maxSpare      = 4 << 20
	smallestClass = 6
)

func (s *spares) get(size int) *early {
	class := max(bits.Len(uint(max(size, 1)-1)), smallestClass)
	n := len(s.classes[class])
	if n == 0 {
		return &early{bytes: make([]byte, size, 1<<class)}
	}
	m := s.classes[class][n-1]
	s.classes[class] = s.classes[class][:n-1]
	s.bytes -= cap(m.bytes) + eagerOverhead
	m.bytes = m.bytes[:size]
	return m
}

func (s *spares) put(m *early) {
	if cost := cap(m.bytes) + eagerOverhead; s.bytes+cost <= maxSpare {
		class := bits.TrailingZeros(uint(cap(m.bytes)))
		s.classes[class] = append(s.classes[class], m)
		s.bytes += cost
	}
}
