// Package shm is the transport between the ranks of one Linux host. Two ranks that exchange
// messages get a ring buffer for each direction, in memory that they share.
//
// Collectives among the ranks of one host usually need no messages, and then do not use the rings.
package shm

import (
	"embed"
	"fmt"
	"math/bits"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport"
)

// Options are the options of the transport. They must be the same on all ranks.
type Options struct {
	// RingSize is the size in bytes of each ring: a power of two from 16 KiB to 16 MiB. The
	// default is 256 KiB, and less on a host of over 33 ranks, so that all the rings to one rank
	// take at most 8 MiB, down to the least size. Each ring comes with two blocks for the bodies of
	// messages, each a quarter of its size and at most 64 KiB.
	RingSize int
}

// New returns the transport. Options that are not valid are an error of comm.Init.
func New(options Options) *transport.Transport {
	var p link.Provider = provider(options)
	return opaque.Wrap[transport.Transport](&p)
}

const (
	minRingSize, defaultRingSize, maxRingSize = 16 << 10, 256 << 10, 16 << 20
	// ringBudget bounds the default size of all the rings to one rank together.
	ringBudget = 8 << 20
	readAhead  = 256
)

//go:embed *[^t].go transport.go
var source embed.FS

type provider Options

func (p provider) Traits() link.Traits {
	traits := link.Traits{Name: settings.SHM, Source: source, ReadAhead: readAhead}
	if p.RingSize != 0 {
		traits.SharedOptions = fmt.Sprint("RingSize ", p.RingSize)
	}
	return traits
}

func (p provider) Check() error {
	size := p.RingSize
	if size != 0 && (size < minRingSize || size > maxRingSize || bits.OnesCount(uint(size)) != 1) {
		return fmt.Errorf("shm.Options.RingSize is %d: want a power of two from %d to %d", size, minRingSize, maxRingSize)
	}
	return nil
}

// ringSize returns the size of the rings on a host with this many ranks.
func (p provider) ringSize(ranks int) int {
	if p.RingSize != 0 {
		return p.RingSize
	}
	size := defaultRingSize
	for size > minRingSize && size*(ranks-1) > ringBudget {
		size /= 2
	}
	return size
}
