package match

// A receive may ask for these in place of a peer and a tag.
const (
	AnyPeer = -1 << 31
	AnyTag  = -1 << 31
)

// The top two bits of a tag say whose it is. The library's own tags are negative, and AnyTag
// matches none of them.
//
//	0x  a user's message
//	10  a message of a collective
//	11  a later message of a transfer that began with a token
const (
	collectiveTags = 2 << 62
	tokenTags      = 3 << 62
)

// IsUserTag reports whether a tag is that of a user's message.
func IsUserTag(tag int64) bool { return tag >= 0 }

// CollectiveTag returns the tag of the messages for one slab of a collective. It holds the low 30
// bits of the collective's sequence number.
func CollectiveTag(seq uint64, slab int) int64 {
	return int64(collectiveTags | seq<<34>>2 | uint64(uint32(slab)))
}

// ReplyTag returns the tag of the reply to the token with this number.
func ReplyTag(number uint64) int64 { return int64(tokenTags | number<<1) }

// FragmentTag returns the tag of the fragments that follow that reply.
func FragmentTag(number uint64) int64 { return ReplyTag(number) | 1 }
