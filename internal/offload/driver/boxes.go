package driver

import (
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/offload/strided"
)

// The limits of one call that copies boxes. It takes all 26 faces, edges and corners of a cube.
const (
	MaxBoxes   = 30
	MaxBoxAxes = 4
)

// Box is a strided copy that is not empty.
type Box struct {
	Dst, Src Addr
	strided.Shape
}

// CheckBoxes returns an error unless Stream.CopyBoxes takes the boxes.
func CheckBoxes(boxes []Box) error {
	if len(boxes) < 1 || len(boxes) > MaxBoxes {
		return fmt.Errorf("a copy of %d boxes", len(boxes))
	}
	for _, b := range boxes {
		if b.Row < 1 || len(b.Axes) > MaxBoxAxes || slices.ContainsFunc(b.Axes, func(a strided.Axis) bool { return min(a.Count, a.Dst) < 1 || a.Src < 0 }) {
			return fmt.Errorf("a box of rows of %d bytes, with the axes %v", b.Row, b.Axes)
		}
	}
	return nil
}
