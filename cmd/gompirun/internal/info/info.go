// Package info describes what gompi finds on this host, for people to read.
//
// It keeps no caller's buffer, and Write may run concurrently.
package info

import (
	"fmt"
	"io"
	"strings"

	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/accel/opencl"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/cpuinfo"
	"github.com/gompirun/gompi/internal/sys/numa"
)

// Write describes the processor, the NUMA nodes, the transports and the devices. It measures any
// device whose cost table is not in the cache. Something that the host lacks is described as missing,
// and is not an error.
func Write(w io.Writer) error {
	simd, err := settings.SIMD.Resolve("")
	if err == nil {
		err = fold.SetLevel(simd)
	}
	if err != nil {
		return err
	}
	var b strings.Builder
	fmt.Fprintf(&b, "processor  %s, %d cores\n", cpuinfo.CPU(), len(backoff.Cores()))
	fmt.Fprintf(&b, "simd       %v, of %v\n", fold.Active(), fold.Levels())
	nodes, err := numa.Nodes()
	if err != nil {
		fmt.Fprintf(&b, "numa       unknown (%v)\n", err)
	}
	describeNodes(&b, nodes)
	fmt.Fprintf(&b, "shm        %s\n", works(shmem.Create(1)))
	fmt.Fprintf(&b, "tcp        %s\n", works(netauth.Listen()))
	emulated, err := emu.Count()
	if err != nil {
		return err
	}
	fmt.Fprintf(&b, "emu        %d devices, in software\n", emulated)
	describeBackend(&b, "cuda", cuda.Count, cuda.Open)
	describeBackend(&b, "opencl", opencl.Count, opencl.Open)
	_, err = io.WriteString(w, b.String())
	return err
}

func works[C io.Closer](c C, err error) string {
	if err != nil {
		return fmt.Sprintf("unavailable (%v)", err)
	}
	c.Close()
	return "available"
}
