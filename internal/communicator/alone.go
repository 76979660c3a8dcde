package communicator

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// runAlone carries out a call on a communicator of one rank.
func runAlone(args *call.Call, policy *offload.Policy) (offload.Side, error) {
	switch {
	case args.Dst.Size() == 0:
	case args.Relay != nil && args.OnDevice():
		return relayAlone(args, policy)
	case args.Kernel == nil:
		return offload.HostSide, offload.Copy(args.Dst, args.Src)
	case args.OnDevice() || args.Group != nil || !policy.HostSuffices(args.Kernel, args.Src.Size()):
		return offload.Reduce(policy, args.Kernel, args.Dst, []offload.View{args.Src})
	default:
		args.Kernel.Fold(fold.Pass{Ranks: 1}, []unsafe.Pointer{args.Dst.Pointer()}, []unsafe.Pointer{args.Src.Pointer()}, args.Src.Size()/args.Width())
	}
	return offload.HostSide, nil
}

// stepAlone returns how many elements of such a call go through the host at a time.
func stepAlone(args *call.Call) int { return max(costmodel.Chunk/args.ResultWidth(), 1) }

// stagingAlone returns how its device operands reach the host.
func stagingAlone(args *call.Call) *offload.Staging {
	if args.Dst.Size() == 0 {
		return offload.NewStaging(1, 1)
	}
	return args.Staging(stepAlone(args))
}

// relayAlone is runAlone for a call whose device work has been queued already.
func relayAlone(args *call.Call, policy *offload.Policy) (side offload.Side, err error) {
	r := args.Relay
	if r.Launches() {
		return offload.DeviceSide, r.Launch()
	}
	total, each := args.Src.Size()/args.Width(), stepAlone(args)
	for step := 0; step*each < total && err == nil; step++ {
		piece := *args
		piece.Dst, piece.Src = args.RelayedParts(step*each, min(each, total-step*each))
		if err = r.Await(step); err == nil {
			side, err = runAlone(&piece, policy)
		}
		r.Release(step + 1)
	}
	return side, err
}

// recordAlone records the kernel of such a call, and reports whether d can do it without the host.
func recordAlone(args *call.Call, d *offload.Device, policy *offload.Policy, kernels *offload.Recording) (ok bool, err error) {
	if !d.Has(driver.Guards) || !args.CanRunOn(d, policy) {
		return false, nil
	}
	s := kernels.Reset(d)
	switch {
	case args.Dst.Size() == 0:
		return true, nil
	case args.Kernel != nil:
		return true, s.Fold(offload.DeviceSide, args.Kernel, fold.Pass{Ranks: 1}, []offload.View{args.Dst}, []offload.View{args.Src})
	}
	var moves offload.Moves
	moves.Copy(args.Src, args.Dst)
	return true, s.Move(&moves)
}
