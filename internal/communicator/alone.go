package communicator

import (
	"unsafe"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/costmodel"
)

// runAlone carries out a call on a communicator of one rank.
func runAlone(args *call.Call, policy *offload.Policy) (offload.Side, error) {
	switch {
	case args.Dst.Size() == 0:
	case args.Relay != nil && args.OnDevice():
		return relayAlone(args, policy)
	case args.Kernel == nil:
		return offload.HostSide, offload.Copy(args.Dst, args.Src)
	case args.OnDevice() || !policy.HostSuffices(args.Kernel, args.Src.Size()):
		return offload.Reduce(policy, args.Kernel, args.Dst, []offload.View{args.Src})
	default:
		args.Kernel.Fold(fold.Pass{Ranks: 1}, []unsafe.Pointer{args.Dst.Pointer()}, []unsafe.Pointer{args.Src.Pointer()}, args.Src.Size()/args.Width())
	}
	return offload.HostSide, nil
}

// stagingAlone returns how the device operands of such a call reach the host.
func stagingAlone(args *call.Call) *offload.Staging {
	staging := offload.NewStaging(max(costmodel.Chunk/args.Width(), 1) * args.Width())
	if args.Dst.Size() > 0 {
		staging.Add(args.Dst, args.Src)
	}
	return staging
}

// relayAlone is runAlone for a call whose device work has been queued already.
func relayAlone(args *call.Call, policy *offload.Policy) (side offload.Side, err error) {
	r := args.Relay
	if r.Launches() {
		return offload.DeviceSide, r.Launch()
	}
	for step, at := 0, 0; at < args.Dst.Size() && err == nil; step, at = step+1, at+r.Step() {
		size, piece := min(r.Step(), args.Dst.Size()-at), *args
		piece.Dst, piece.Src = r.OnHost(args.Dst.Range(at, size), 0, at), r.OnHost(args.Src.Range(at, size), 0, at)
		if err = r.Await(step); err == nil {
			side, err = runAlone(&piece, policy)
		}
		r.Release(step + 1)
	}
	return side, err
}

// recordAlone records the kernel of such a call, and reports whether d can do it without the host.
func recordAlone(args *call.Call, d *offload.Device, policy *offload.Policy, kernels *offload.Recording) (ok bool, err error) {
	if !args.CanRunOn(d, policy) {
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
