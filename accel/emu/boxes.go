package emu

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// CopyBoxes checks the whole span of each box. It cannot refuse spans that overlap, since boxes may lie between each other's rows.
func (s *stream) CopyBoxes(boxes []driver.Box) error {
	const call = "copy boxes"
	if err := driver.CheckBoxes(boxes); err != nil {
		return s.device.wrap(call, fmt.Errorf("%w: %w", err, errInvalid))
	}
	boxes = slices.Clone(boxes)
	var operands []operand
	for i, b := range boxes {
		boxes[i].Axes = slices.Clone(b.Axes)
		dstSpan, srcSpan := b.Spans()
		operands = append(operands, locate(b.Dst, dstSpan, 1).written(), locate(b.Src, srcSpan, 1))
	}
	s.device.load(kernelKey{boxes: true})
	return s.push(s.access(call, func(bytes [][]byte) error {
		for i, b := range boxes {
			b.Copy(bytes[2*i], bytes[2*i+1])
		}
		return nil
	}, operands...))
}
