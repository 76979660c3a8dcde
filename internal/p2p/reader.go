package p2p

import "github.com/gompirun/gompi/internal/p2p/link"

// reader divides a link's bytes into headers and bodies.
type reader struct {
	buf      []byte
	from, to int // the bytes of buf that have been read and not yet used

	into []byte // where the rest of the present body goes
	skip int    // how many more of its bytes are then discarded

	loan loan // that of the latest header
}

// expect says that a body of size bytes comes next. As much of it as fits goes to into.
func (r *reader) expect(into []byte, size int) {
	r.into = into[:min(len(into), size)]
	r.skip = size - len(r.into)
}

// discardRest discards what has not arrived yet of the present body.
func (r *reader) discardRest() { r.expect(nil, len(r.into)+r.skip) }

// fill reads once. It returns how much it read, and whether the link may hold more. The caller has
// used as much as it can of what was read before.
func (r *reader) fill(l link.Link, readAhead int) (n int, more bool, err error) {
	if r.buf == nil {
		r.buf = make([]byte, loanHeader+max(readAhead, maxCarried))
	}
	r.from, r.to = 0, copy(r.buf, r.buf[r.from:r.to])
	direct, ahead := r.into, r.buf[r.to:min(r.to+loanHeader+readAhead, len(r.buf))]
	switch {
	case len(direct) > maxData:
		direct, ahead = direct[:maxData], nil
	case len(direct) > 0:
		ahead = ahead[:longHeader] // another long body is likely to follow
	}
	n, err = l.Read(direct, ahead)
	placed := min(n, len(direct))
	r.into = r.into[placed:]
	r.to += n - placed
	return n, n == len(direct)+len(ahead), err
}

// finishBody uses what has been read of the present body, and reports whether the body is complete.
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

func (r *reader) nextHeader(h *header) (complete bool, err error) {
	n, err := h.decode(r.buf[r.from:r.to], &r.loan)
	r.from += n
	return n > 0, err
}

// betweenFrames reports whether the link's next byte is the first of a frame.
func (r *reader) betweenFrames() bool { return len(r.into)+r.skip == 0 && r.from == r.to }
