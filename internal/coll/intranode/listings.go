package intranode

import (
	"errors"
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/shmem"
)

// A slot has no space for the places of all parts of a list. So a rank writes them to a listing, once for all runs of a
// call, and publishes where that is.
//
// Invariant: a listing is read as the type of entry that it was written with, which holds no pointers.

// maxListings bounds the memory and the mappings that a rank's listings take, also if it never closes its plans. Further
// lists are staged.
const maxListings = 1024

// listing names a listing to the neighbours. It has no parts if the operand is not a list.
type listing struct {
	extent shmem.Extent
	parts  int
	serial uint64
}

// publishList returns the listing of an operand, and reports whether describe has accepted all its parts and there is
// memory for it.
func publishList[Entry any](w *Windows, c *call.Call, v offload.View, describe func(offload.View) (Entry, bool)) (listing, bool) {
	l, ok := c.Group.Listing(v, func() (call.Listing, bool) {
		if w.inUse.Load() >= maxListings {
			return call.Listing{}, false
		}
		parts := 0
		for range v.Parts() {
			parts++
		}
		taken, err := w.take(&w.idleListings, parts*int(unsafe.Sizeof(*new(Entry))), minListing)
		if err != nil {
			return call.Listing{}, false // the list is then staged
		}
		w.inUse.Add(1)
		release := func() {
			w.give(&w.idleListings, taken)
			w.inUse.Add(-1)
		}
		entries := unsafe.Slice((*Entry)(unsafe.Pointer(&taken.bytes[0])), parts)[:0]
		for _, part := range v.Parts() {
			entry, ok := describe(part)
			if !ok {
				release()
				return call.Listing{}, false
			}
			entries = append(entries, entry)
		}
		return call.Listing{Offset: taken.extent.Offset, Size: taken.extent.Size, Parts: len(entries), Serial: w.listings.Add(1), Release: release}, true
	})
	return listing{shmem.Extent{Offset: l.Offset, Size: l.Size}, l.Parts, l.Serial}, ok
}

// readListing returns the entries of a neighbour's listing, which are valid until its call ends.
func readListing[Entry any](w *Windows, l listing) ([]Entry, error) {
	b, err := w.bytesOf(l.extent)
	if err != nil {
		return nil, err
	}
	var entry Entry
	if l.parts < 1 || l.parts > len(b)/int(unsafe.Sizeof(entry)) {
		return nil, errors.New("a neighbour's list has more parts than its listing holds")
	}
	return unsafe.Slice((*Entry)(unsafe.Pointer(&b[0])), l.parts), nil
}
