package costmodel

import "github.com/gompirun/gompi/internal/fold"

// The table has no figures for exact sums, so their times are multiples of those of folds.
const (
	// exactTermCost is how many float64s the host folds in its cache while it adds one to an exact sum.
	// A product of float64s takes two.
	exactTermCost = 3.5
	// exactKernelSteps is how many more queued steps an exact sum's kernel is worth than a fold's. Its blocks
	// add up their sums, and the last writes to the host.
	exactKernelSteps = 2
)

// Operator names what m computes, for logs.
func (m Reduction) Operator() string {
	return [...]string{m.Kernel.Name, "ExactSum", "ExactDot"}[m.Factors]
}

// exactOnHost returns the time in which one core adds the terms, while the device copies its operands to slabs.
func (e *estimator) exactOnHost() float64 {
	pieces, size := e.slabs(e.Srcs[Resident] + e.Srcs[Foreign])
	float64s := size / float64(e.Kernel.Type.Size)
	if e.Kernel.Type.Kind == fold.Float64 {
		float64s *= float64(e.Factors)
	}
	host := exactTermCost * 8 * float64s / e.HostRate[fold.Float64][fold.Sum]
	if e.HasDeviceOperand() || size >= ParallelFrom { // or else the operands are likely to be in the core's cache
		host = max(host, float64(e.Srcs.total())*e.oneCore(size))
	}
	return overlapped(pieces, e.copies(&e.Down, size, e.Srcs[Resident]), host+e.foreign(size))
}

// exactOnDevice returns the time of the kernels, while the host copies the operands that they cannot reach to slabs.
func (e *estimator) exactOnDevice() float64 {
	pieces, size := e.slabs(e.Srcs[Pageable] + e.Srcs[Foreign])
	srcs := e.Srcs.total()
	return overlapped(pieces, e.kernel(size, srcs, srcs-e.Srcs[Resident]+e.PeerSrcs, 0)+exactKernelSteps*e.Queue, e.pageable(size))
}
