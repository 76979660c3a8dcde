package cuda

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/offload/kernelplan"
)

// boxArgs is BoxArgs of kernels/src/box.cu.
type boxArgs [driver.MaxBoxes]kernelplan.Box

func boxBlocks(units uint64) uint64 { return grid{threads: units, blockThreads: blockThreads}.blocks() }

func (s *stream) CopyBoxes(boxes []driver.Box) error {
	if err := driver.CheckBoxes(boxes); err != nil {
		return fmt.Errorf("cuda: %w", err)
	}
	c := s.call()
	blocks := kernelplan.SetBoxes(c.boxes[:], boxes, boxBlocks)
	g := grid{threads: blocks * blockThreads, rows: 1, blockThreads: blockThreads, limit: blocks}
	streamCall{stream: s, call: c}.start(s.device.kernels.function(c, entry{form: copyBoxes}), g, ref(&c.boxes))
	return c.end()
}
