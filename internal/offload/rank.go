package offload

import (
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// DescribeRank returns the cost model's description of one rank's part in a reduction, with the
// operands' places as d sees them. dst is empty on a rank that gets no result. d is nil in a
// process that has no device.
func (d *Device) DescribeRank(k *fold.Kernel, dst, src View, medium costmodel.Medium, ranks int) costmodel.Reduction {
	m := costmodel.Reduction{Kernel: k, Bytes: src.size, Medium: medium, Ranks: ranks}
	count := func(t *costmodel.PlaceCounts, v View) {
		place := d.place(v)
		t[place]++
		if place == costmodel.Resident && !d.CanExport(v) {
			m.Unexportable++
		}
	}
	count(&m.Srcs, src)
	if dst.size > 0 {
		count(&m.Dsts, dst)
	}
	return m
}

// CanExport reports whether v is memory of d that other processes can probably map.
func (d *Device) CanExport(v View) bool { return v.Device() == d && v.Exportable() }
