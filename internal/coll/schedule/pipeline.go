package schedule

const (
	// MaxSlab is the most bytes of a block that one run of a schedule handles, if that folds it or passes it on.
	MaxSlab = 512 << 10
	// MaxLanes is the most slabs that a rank carries at a time.
	MaxLanes = 16
	// UnpackedFrom is the slab from which each block of a transfer is a message of its own. Shorter blocks are
	// copied into one message.
	UnpackedFrom = 64 << 10
)

// Pipeline says how a schedule runs on long blocks. It runs once for each slab, which limits the temporary memory.
// The ranks of a host take the slabs in turn, and the one whose turn it is sends and receives that slab's messages.
type Pipeline struct {
	// Slab is how many bytes of each block one run handles. It is the same on all ranks.
	Slab int
	// Lanes is how many of its slabs a rank has in flight. A rank that is alone on its host uses DeviceLanes if a
	// device takes part, so that the copies from and to that overlap too.
	Lanes, DeviceLanes int
}

// Carrier returns the rank of a host that sends and receives the messages of a slab.
func (p *Placement) Carrier(host, slab int) int { return p.Hosts[host][slab%len(p.Hosts[host])] }
