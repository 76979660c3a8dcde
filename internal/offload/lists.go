package offload

import (
	"iter"
	"slices"

	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// List joins views, its parts, to one. The view of a list can be cut into ranges, copied and folded like any other, but
// it has no address. It is on a device if any part is. The zero List is empty, and a List must not be copied.
type List struct {
	owner allocation // of its view; it stands for those of all parts once Track has been called
	parts []View
	ends  []int // of the parts, within the list

	samples    []View // one for each device and kind of memory, of the parts that are on devices
	hasHost    bool   // some part is not on a device
	exportable bool   // all parts are, and they are on one device

	lent []*allocation // parts that are held until the list is not; under owner.mu
}

// Reset empties a list that is not tracked.
func (l *List) Reset() {
	clear(l.parts)
	clear(l.samples)
	*l = List{parts: l.parts[:0], ends: l.ends[:0], samples: l.samples[:0]}
}

func (l *List) size() int {
	if len(l.ends) == 0 {
		return 0
	}
	return l.ends[len(l.ends)-1]
}

// Grow makes room for so many more parts.
func (l *List) Grow(parts int) {
	l.parts, l.ends = slices.Grow(l.parts, parts), slices.Grow(l.ends, parts)
}

// Append adds a part, which is not itself of a list. It must come before any use of the list's view.
func (l *List) Append(v View) {
	if v.size == 0 {
		return
	}
	l.owner.list = l
	l.exportable = v.Exportable() && (len(l.parts) == 0 || l.exportable && v.Device() == l.owner.device)
	l.ends, l.parts = append(l.ends, l.size()+v.size), append(l.parts, v)
	sameMemory := func(sample View) bool {
		return sample.Device() == v.Device() && sample.Kind() == v.Kind() && sample.owner.mem.Origin == v.owner.mem.Origin
	}
	switch {
	case !v.OnDevice():
		l.hasHost = true
	case !slices.ContainsFunc(l.samples, sameMemory):
		l.samples = append(l.samples, v)
		l.owner.device, l.owner.mem.Kind = l.samples[0].Device(), driver.DeviceMemory
	}
}

// Extend is Append, but lengthens the last part if v follows that in its allocation.
func (l *List) Extend(v View) {
	if last := len(l.parts) - 1; last >= 0 && v.owner != nil && v.owner == l.parts[last].owner && v.offset == l.parts[last].offset+l.parts[last].size {
		l.parts[last].size += v.size
		l.ends[last] += v.size
		return
	}
	l.Append(v)
}

// View returns all bytes of the list. If it has only one part, that is the view.
func (l *List) View() View {
	switch len(l.parts) {
	case 0:
		return View{}
	case 1:
		return l.parts[0]
	}
	return View{size: l.size(), owner: &l.owner}
}

// IsList reports whether v is some bytes of a list of several parts.
func (v View) IsList() bool { return v.owner != nil && v.owner.list != nil }

// Head returns as much of the start of v as lies in one part. That is all of v unless it is a list.
func (v View) Head() View {
	if !v.IsList() {
		return v
	}
	head, _ := v.headNear(0)
	return head
}

// headNear returns the Head of a list and the index of that part. It is fastest if that is the given one or the next.
func (v View) headNear(index int) (View, int) {
	l := v.owner.list
	if v.size == 0 {
		return View{}, index
	}
	if l.ends[index] == v.offset {
		index++
	}
	if left := l.ends[index] - v.offset; left <= 0 || left > l.parts[index].size {
		index, _ = slices.BinarySearch(l.ends, v.offset+1)
	}
	part, left := l.parts[index], l.ends[index]-v.offset
	return part.Range(part.size-left, min(left, v.size)), index
}

// cursor goes through the parts of a view.
type cursor struct {
	rest  View
	index int // of the latest part
}

func (c *cursor) head() (head View) {
	if !c.rest.IsList() {
		return c.rest
	}
	head, c.index = c.rest.headNear(c.index)
	return head
}

func (c *cursor) skip(bytes int) { c.rest = c.rest.From(bytes) }

// From returns the bytes of v from an offset on.
func (v View) From(offset int) View { return v.Range(offset, v.size-offset) }

// Parts yields the contiguous parts of v, each with its offset in v.
func (v View) Parts() iter.Seq2[int, View] {
	return func(yield func(int, View) bool) {
		for c := (cursor{rest: v}); c.rest.size > 0; {
			part := c.head()
			if !yield(v.size-c.rest.size, part) {
				return
			}
			c.skip(part.size)
		}
	}
}

// pairs yields the ranges of two views of one size that are contiguous in both.
func pairs(dst, src View) iter.Seq2[View, View] {
	return func(yield func(dst, src View) bool) {
		for dsts, srcs := (cursor{rest: dst}), (cursor{rest: src}); srcs.rest.size > 0; {
			to, from := dsts.head(), srcs.head()
			size := min(to.size, from.size)
			if !yield(to.Range(0, size), from.Range(0, size)) {
				return
			}
			dsts.skip(size)
			srcs.skip(size)
		}
	}
}

// placeOfList is Foreign for a list of which only some parts are resident, since that too has to be staged for either side.
func (d *Device) placeOfList(l *List) costmodel.Place {
	switch {
	case len(l.samples) == 0:
		return costmodel.Pageable
	case l.hasHost || slices.ContainsFunc(l.samples, d.cannotReach):
		return costmodel.Foreign
	}
	return costmodel.Resident
}

// isMixed reports whether v is a list on a device, of which not all parts are resident on d.
func (d *Device) isMixed(v View) bool {
	return v.IsList() && d.placeOfList(v.owner.list) == costmodel.Foreign
}
