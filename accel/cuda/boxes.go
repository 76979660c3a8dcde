package cuda

import (
	"fmt"
	"math/bits"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/strided"
)

// box and boxArgs are Box and BoxArgs of kernels/src/box.cu, which explains the fields.
type box struct {
	dst, src        driver.Addr
	row             uint64
	endBlock        uint32
	unit, axisCount uint16
	axes            [driver.MaxBoxAxes]strided.Axis
}

type boxArgs [driver.MaxBoxes]box

// set describes the boxes, each in the widest units to which it is aligned, and returns the blocks of all.
func (a *boxArgs) set(boxes []driver.Box) (blocks uint64) {
	for i, b := range boxes {
		offsets := packetBytes | uint64(b.Dst|b.Src) | uint64(b.Row)
		for _, axis := range b.Axes {
			offsets |= uint64(axis.Dst | axis.Src)
		}
		unit := uint64(1) << bits.TrailingZeros64(offsets)
		blocks += grid{threads: uint64(b.Bytes()) / unit, blockThreads: blockThreads}.blocks()
		a[i] = box{dst: b.Dst, src: b.Src, row: uint64(b.Row) / unit, endBlock: uint32(blocks), unit: uint16(unit)}
		a[i].axisCount = uint16(copy(a[i].axes[:], b.Axes))
	}
	return blocks
}

func (s *stream) CopyBoxes(boxes []driver.Box) error {
	if err := driver.CheckBoxes(boxes); err != nil {
		return fmt.Errorf("cuda: %w", err)
	}
	c := s.call()
	blocks := c.boxes.set(boxes)
	g := grid{threads: blocks * blockThreads, rows: 1, blockThreads: blockThreads, limit: blocks}
	streamCall{stream: s, call: c}.start(s.device.kernels.function(c, entry{form: copyBoxes}), g, ref(&c.boxes))
	return c.end()
}
