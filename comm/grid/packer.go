package grid

import (
	"errors"
	"fmt"

	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/strided"
)

// bypassFrom is the shortest message that is packed past the cache. A step of a block with such a face has evicted the buffer, which would
// have to be fetched only to be overwritten.
const bypassFrom = 256 << 10

// packer moves cells between a field and the messages of its halo. There is one message to each peer and one from it, whatever
// faces, edges and corners they have in common. Its buffers are on the device if the field is.
type packer struct {
	field       offload.View
	elementSize int
	stride      []int
	out, in     offload.View

	// On the host each message packs and unpacks itself, and own has the copies from one side of a periodic axis to the other.
	own strided.Plan
	// On a device, one kernel packs all messages and makes those copies, and another unpacks them.
	pack, unpack []offload.Box
}

// plan allocates the buffers, and returns the sends and the receives.
func (p *packer) plan(c *communicator.Comm, peers []peer, tag int) (sends, receives []communicator.ExchangeMessage, err error) {
	total := 0
	for _, n := range peers {
		if n.rank != c.Rank() {
			total += cellsOf(n.out) * p.elementSize
		}
	}
	if err := p.alloc(c, total); err != nil {
		return nil, nil, err
	}
	at := 0
	for _, n := range peers {
		if n.rank == c.Rank() {
			p.planOwn(n)
			continue
		}
		size := cellsOf(n.out) * p.elementSize // n.in has the same regions, in the opposite directions
		var send, recv communicator.ExchangeMessage
		send.Message = communicator.Message{Verb: communicator.Send, Buffer: p.out.Range(at, size), Width: 1, Peer: n.rank, Tag: tag}
		recv.Message = communicator.Message{Verb: communicator.Recv, Buffer: p.in.Range(at, size), Width: 1, Peer: n.rank, Tag: tag}
		p.planMessages(n, &send, &recv)
		sends, receives, at = append(sends, send), append(receives, recv), at+size
	}
	return sends, receives, nil
}

func (p *packer) alloc(c *communicator.Comm, size int) (err error) {
	if !p.field.OnDevice() {
		p.in = offload.BytesView(make([]byte, size))
		if size > communicator.MaxFastPath { // a message may be long enough to be lent
			p.out, err = c.Alloc(size)
		} else {
			p.out = offload.BytesView(make([]byte, size))
		}
		return err
	}
	if p.out, err = p.field.Device().Alloc(driver.DeviceMemory, size); err != nil {
		return err
	}
	if p.in, err = p.field.Device().Alloc(driver.DeviceMemory, size); err != nil {
		return errors.Join(err, p.free())
	}
	return nil
}

func (p *packer) free() (err error) {
	for _, buffer := range []offload.View{p.out, p.in} {
		if buffer.Writable() == nil { // closing a device or the world has freed its buffers
			err = errors.Join(err, offload.Free(buffer))
		}
	}
	return err
}

func (p *packer) planOwn(n peer) {
	var parts []strided.Part
	for i, out := range n.out {
		if shape := strided.Of(p.elementSize, out.size, p.stride, p.stride); shape.Row > 0 {
			parts = append(parts, strided.Part{Dst: n.in[i].first * p.elementSize, Src: out.first * p.elementSize, Shape: shape})
		}
	}
	if p.field.OnDevice() {
		p.pack = appendBoxes(p.pack, p.field, p.field, parts)
	} else {
		p.own = strided.NewPlan(parts)
	}
}

func (p *packer) planMessages(n peer, send, recv *communicator.ExchangeMessage) {
	out, in := p.parts(n.out, true), p.parts(n.in, false)
	if p.field.OnDevice() {
		p.pack, p.unpack = appendBoxes(p.pack, send.Buffer, p.field, out), appendBoxes(p.unpack, p.field, recv.Buffer, in)
		return
	}
	pack, unpack := packingOf(out, send.Buffer.Size()), strided.NewPlan(in)
	send.InPlace = func(message []byte) { pack.Copy(message, p.field.Bytes()) }
	recv.InPlace = func(message []byte) { unpack.Copy(p.field.Bytes(), message) }
}

// packingOf returns the plan that packs a message of a size on the host.
func packingOf(parts []strided.Part, size int) strided.Plan {
	plan := strided.NewPlan(parts)
	plan.Bypass = size >= bypassFrom
	return plan
}

// parts returns the copies between some regions and a message that has them one after the other.
func (p *packer) parts(regions []region, packs bool) (parts []strided.Part) {
	at := 0
	for _, r := range regions {
		first, dense := r.first*p.elementSize, strided.Dense(r.size)
		part := strided.Part{Dst: first, Src: at, Shape: strided.Of(p.elementSize, r.size, p.stride, dense)}
		if packs {
			part = strided.Part{Dst: at, Src: first, Shape: strided.Of(p.elementSize, r.size, dense, p.stride)}
		}
		if size := part.Bytes(); size > 0 {
			parts, at = append(parts, part), at+size
		}
	}
	return parts
}

func appendBoxes(boxes []offload.Box, dst, src offload.View, parts []strided.Part) []offload.Box {
	for _, p := range parts {
		dstSpan, srcSpan := p.Spans()
		boxes = append(boxes, offload.Box{Dst: dst.Range(p.Dst, dstSpan), Src: src.Range(p.Src, srcSpan), Shape: p.Shape})
	}
	return boxes
}

// Before packs the messages of a device. Those of the host unpack themselves at any time, so it keeps such a field from being released until After.
func (p *packer) Before() error {
	if p.field.OnDevice() {
		return p.copyOnDevice(p.pack)
	}
	return p.holdField()
}

// Between makes the host's own copies while the messages are on their way.
func (p *packer) Between() {
	if !p.field.OnDevice() {
		p.own.Copy(p.field.Bytes(), p.field.Bytes())
	}
}

// After unpacks the messages of a device.
func (p *packer) After(received bool) error {
	switch {
	case !p.field.OnDevice():
		p.field.Drop()
	case received:
		return p.copyOnDevice(p.unpack)
	}
	return nil
}

func (p *packer) copyOnDevice(boxes []offload.Box) error {
	if err := p.holdField(); err != nil {
		return err
	}
	defer p.field.Drop()
	return offload.CopyBoxes(boxes)
}

func (p *packer) holdField() error {
	if err := p.field.Hold(); err != nil {
		return fmt.Errorf("the field: %w", err)
	}
	return nil
}
