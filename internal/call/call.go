// Package call describes one rank's part in a collective, without element types, and
// says how two ranks' descriptions differ.
//
// Everything here is plain data. The caller of a collective owns its buffers.
package call

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
)

// Kind is a collective. Its values are part of the protocol.
type Kind uint8

// The collectives.
const (
	Barrier Kind = iota + 1
	Allreduce
	Reduce
)

func (k Kind) String() string {
	if names := [...]string{"", "barrier", "allreduce", "reduce"}; k > 0 && int(k) < len(names) {
		return names[k]
	}
	return fmt.Sprintf("collective %d", uint8(k))
}

// Call is one rank's arguments.
type Call struct {
	Kind     Kind
	Kernel   *fold.Kernel // nil for a barrier
	Count    int          // elements of Src
	Root     int          // 0 where there is none
	Dst, Src offload.View
}

// Delivers reports whether a rank gets a result.
func (c *Call) Delivers(rank int) bool { return c.Kind != Reduce || rank == c.Root }

// Check returns an error if a rank cannot make this call. It drops a Dst that the rank
// does not use.
func (c *Call) Check(rank, size int) error {
	if c.Root < 0 || c.Root >= size {
		return fmt.Errorf("root %d is not one of the ranks 0 to %d", c.Root, size-1)
	}
	if err := c.Src.Readable(); err != nil {
		return fmt.Errorf("src: %w", err)
	}
	if !c.Delivers(rank) {
		c.Dst = offload.View{}
		return nil
	}
	if err := c.Dst.Writable(); err != nil {
		return fmt.Errorf("dst: %w", err)
	}
	if c.Dst.Size() != c.Src.Size() {
		return fmt.Errorf("dst has %d elements and src has %d", c.Dst.Size()/c.Kernel.Type.Size, c.Count)
	}
	if some, all := offload.Overlap(c.Dst, c.Src); some && !all {
		return errors.New("dst and src overlap in part: pass the same buffer twice to work in place")
	}
	return nil
}

// Route says how a collective was carried out, in the words of the settings.
type Route struct{ Transport, Algorithm, Operator string }
