// Package match finds the receive for a message, and the message for a receive, within one
// communicator. Every operation takes constant time, however many of either are waiting.
//
// A message matches the oldest receive that asks for it, and a receive matches the oldest such
// message. The package does no I/O, and is not safe for concurrent use. Its caller embeds a Receive or
// a Message in its own type, and owns them.
package match

// A receive may ask for these in place of a peer and a tag.
const (
	AnyPeer = -1 << 31
	AnyTag  = -1 << 31
)

// IsUserTag reports whether a tag is that of a user's message. The tags of collectives are negative,
// and AnyTag matches none of them.
func IsUserTag(tag int64) bool { return tag >= 0 }

// CollectiveTag returns the tag of the messages for one slab of a collective. It holds the low 30
// bits of the collective's sequence number.
func CollectiveTag(seq uint64, slab int) int64 {
	return int64(1<<63 | seq<<34>>2 | uint64(uint32(slab)))
}

// Key is the sender and the tag of a message, or what a receive asks for.
type Key struct {
	Peer int
	Tag  int64
}

// pattern says which fields of a key are wildcards.
type pattern uint8

const (
	anyPeer pattern = 1 << iota
	anyTag
	patterns
)

func (k Key) pattern() (p pattern) {
	if k.Peer == AnyPeer {
		p |= anyPeer
	}
	if k.Tag == AnyTag {
		p |= anyTag
	}
	return p
}

// as returns the key with a pattern that matches a message with the key k, if there is one.
func (k Key) as(p pattern) (Key, bool) {
	if p != 0 && !IsUserTag(k.Tag) {
		return k, false
	}
	if p&anyPeer != 0 {
		k.Peer = AnyPeer
	}
	if p&anyTag != 0 {
		k.Tag = AnyTag
	}
	return k, true
}
