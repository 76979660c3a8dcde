package intranode

import (
	"encoding/binary"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/coll/colltest"
	"github.com/gompirun/gompi/internal/offload"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// gpuShift is where an address of a recordingDevice holds the index of its GPU.
const gpuShift = 40

// recordingDevice has no memory. It is its own stream, and records which GPU each of its moves reads from.
type recordingDevice struct {
	driver.Device
	driver.Stream
	index int
	next  driver.Addr
	reads []int
}

func (d *recordingDevice) Info() driver.Info {
	return driver.Info{Backend: "recording", Index: d.index, UUID: driver.UUID{1, byte(d.index)}}
}

func (d *recordingDevice) Alloc(kind driver.Kind, size int) (driver.Allocation, error) {
	d.next += driver.Addr(size)
	return driver.Allocation{Addr: driver.Addr(d.index)<<gpuShift + d.next, Size: size, Kind: kind, Origin: driver.Allocated}, nil
}

func (d *recordingDevice) Export(a driver.Allocation) (h driver.Handle, _ error) {
	binary.NativeEndian.PutUint64(h[:], uint64(a.Addr))
	return h, nil
}

func (d *recordingDevice) Import(h driver.Handle, size int) (driver.Allocation, error) {
	return driver.Allocation{Addr: driver.Addr(binary.NativeEndian.Uint64(h[:])), Size: size, Kind: driver.DeviceMemory, Origin: driver.Imported}, nil
}

func (d *recordingDevice) Move(moves []driver.Move, operands []driver.Addr) error {
	for _, m := range moves {
		d.reads, operands = append(d.reads, int(operands[0]>>gpuShift)), operands[m.Srcs+m.Dsts:]
	}
	return nil
}

func (d *recordingDevice) NewStream() (driver.Stream, error) { return d, nil }
func (d *recordingDevice) Release(driver.Allocation) error   { return nil }
func (d *recordingDevice) Notice() (expected, arrived bool)  { return false, false }
func (d *recordingDevice) Done() (bool, error)               { return true, nil }
func (d *recordingDevice) Close() error                      { return nil }

func TestNoTwoGPUsReadFromOnePeerAtTheSamePointOfTheirKernels(t *testing.T) {
	const ranks = 4
	for _, kind := range []coll.Kind{coll.Allgather, coll.Alltoall} {
		t.Run(kind.String(), func(t *testing.T) {
			var gpus [ranks]recordingDevice
			var calls []*call.Call
			for rank := range gpus {
				gpus[rank].index = rank
				d, err := offload.Open("recording", rank, func() (driver.Device, error) { return &gpus[rank], nil })
				colltest.AllAre(t, []error{err}, nil)
				t.Cleanup(func() { colltest.AllAre(t, []error{d.Close()}, nil) })
				memory := colltest.Memory(func(size int) (offload.View, error) { return d.Alloc(driver.DeviceMemory, size) })
				c := &call.Call{Kind: kind, Type: colltest.Sum.Type, Dst: memory.Alloc(t, ranks*width), Src: memory.Alloc(t, ranks*width)}
				if !kind.Shape().SrcCut {
					c.Src = c.Src.Range(0, width)
				}
				colltest.AllAre(t, []error{c.Check(rank, ranks)}, nil)
				calls = append(calls, c)
			}
			colltest.AllAre(t, onDevices(t, ranks).runAll(calls), nil)
			read := map[[2]int]bool{}
			for _, gpu := range gpus {
				for point, peer := range gpu.reads {
					read[[2]int{point, peer}] = true
				}
			}
			if len(read) != ranks*ranks {
				t.Errorf("the pairs of a point and a peer are %v, want all %d", read, ranks*ranks)
			}
		})
	}
}
