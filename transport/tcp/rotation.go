package tcp

import "slices"

const (
	// One report takes away at most maxCut of a stripe's weight, so that a short delay does not retire it.
	maxCut = 0.4
	// A severe report takes away severeCut.
	severeCut = 0.9
	// A stripe whose weight falls below minWeight is retired. The mean weight is 1.
	minWeight = 1.0 / 8
)

// outStripe is a stripe on which this rank sends.
type outStripe struct {
	*socket
	slot   uint8
	weight float64 // the length of its turns, relative to the mean
	ended  bool    // the peer has closed it
	usage  usage   // when that was last read
}

// rotation is the stripes of one direction, and the share of the stream that each takes.
type rotation struct {
	open    []*outStripe // all that are not closed
	live    []*outStripe // those that take turns
	leaving []*outStripe // those that are retired, and of which the peer has not been told
}

func (r *rotation) add(s *outStripe) { r.open, r.live = append(r.open, s), append(r.live, s) }

// after returns the stripe whose turn follows that of s.
func (r *rotation) after(s *outStripe) *outStripe {
	return r.live[(slices.Index(r.live, s)+1)%len(r.live)]
}

// slowDown shortens the turns of a stripe that is reported to hold up the stream, and lengthens those
// of the others. The weights settle where all stripes hold it up equally.
func (r *rotation) slowDown(s *outStripe, report byte) {
	if !slices.Contains(r.live, s) {
		return
	}
	if report == severeReport {
		s.weight *= 1 - severeCut
	} else {
		s.weight *= 1 - min(float64(report)/256, maxCut)
	}
	if s.weight < minWeight {
		r.retire(s)
	}
	r.normalize()
}

func (r *rotation) normalize() {
	sum := 0.0
	for _, s := range r.live {
		sum += s.weight
	}
	for _, s := range r.live {
		s.weight *= float64(len(r.live)) / sum
	}
}

// retire gives a live stripe no more turns, unless it is the last.
func (r *rotation) retire(s *outStripe) {
	if len(r.live) > 1 {
		r.live = slices.DeleteFunc(r.live, func(other *outStripe) bool { return other == s })
		r.leaving = append(r.leaving, s)
	}
}

func (r *rotation) retireAll() { r.live, r.leaving = nil, nil }

// announce returns the slot that a record on the current stripe retires, or noSlot.
func (r *rotation) announce(current *outStripe) uint8 {
	if len(r.leaving) == 0 || r.leaving[0] == current {
		return noSlot
	}
	s := r.leaving[0]
	r.leaving = r.leaving[1:]
	return s.slot
}

// freeSlots returns up to n slots to dial. The first is the lead's if there is no stripe yet.
func (r *rotation) freeSlots(n int) (free []uint8) {
	for slot := uint8(0); slot < slots && len(free) < n; slot++ {
		taken := slices.ContainsFunc(r.open, func(s *outStripe) bool { return s.slot == slot })
		if !taken && (slot != leadSlot || len(r.open) == 0) {
			free = append(free, slot)
		}
	}
	return free
}

func (r *rotation) closeAll() {
	for _, s := range r.open {
		closeStripe(s.socket)
	}
	*r = rotation{}
}
