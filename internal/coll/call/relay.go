package call

import "github.com/gompirun/gompi/internal/offload"

// These are for a call that works through its operands from start to end, a step of some elements at a time.

// Parts returns some elements of the operands. One that the rank does not have stays empty.
func (c *Call) Parts(first, count int) (dst, src offload.View) {
	return c.ResultPart(c.Dst, first, count), c.Part(c.Src, first, count)
}

// Staging returns how the device operands reach the host if a stream is held for the call. A wide result has a block
// of its own, and any other overwrites the source.
func (c *Call) Staging(step int) *offload.Staging {
	staging := offload.NewStaging(step*c.Width(), step*c.ResultWidth())
	if c.Variant == Wide {
		staging.Add(offload.View{}, c.Src)
		staging.Add(c.Dst, offload.View{})
	} else {
		staging.Add(c.Dst, c.Src)
	}
	return staging
}

// RelayedParts is Parts for the elements of a step of that staging, and returns host memory.
func (c *Call) RelayedParts(first, count int) (dst, src offload.View) {
	dst, src = c.Parts(first, count)
	block := 0
	if c.Variant == Wide {
		block = 1
	}
	return c.Relay.OnHost(dst, block, first*c.ResultWidth()), c.Relay.OnHost(src, 0, first*c.Width())
}
