// Package info describes what gompi finds on this host, for people to read.
//
// It keeps no caller's buffer, and Write may run concurrently.
package info

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/accel/cuda"
	"github.com/gompirun/gompi/accel/emu"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/cpuinfo"
	"github.com/gompirun/gompi/internal/sys/numa"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Write describes the processor, the NUMA nodes, the transports and the devices. It measures any
// GPU whose cost table is not in the cache. Something that the host lacks is described as missing,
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
	gpus, err := cuda.Count()
	if err != nil {
		fmt.Fprintf(&b, "cuda       none (%v)\n", err)
	}
	for index := range gpus {
		d, err := cuda.Open(index)
		if err == nil {
			err = errors.Join(describe(&b, d), d.Close())
		}
		if err != nil {
			fmt.Fprintf(&b, "cuda:%-5d %v\n", index, err)
		}
	}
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

func describe(b *strings.Builder, d *accel.Device) error {
	info := d.Info()
	fmt.Fprintf(b, "%-10s %s, %.0f GiB, peak %.0f GB/s, driver %s, %s\n",
		d, info.Name, float64(info.Memory)/(1<<30), info.PeakBandwidth/1e9, info.Driver, info.UUID)
	if !opaque.Unwrap(d).Info().TimeSliced {
		fmt.Fprintf(b, "%-10s under MPS\n", "")
	}
	t, err := opaque.Unwrap(d).Table()
	if err != nil {
		return err
	}
	fmt.Fprintf(b, "\n  launch and wait %.1f µs, one more queued step %.1f µs\n", t.Launch*1e6, t.Queue*1e6)
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', tabwriter.AlignRight)
	row := func(name, format string, scale float64, figures []float64) {
		fmt.Fprint(table, name, "\t")
		for _, f := range figures {
			fmt.Fprintf(table, format+"\t", f*scale)
		}
		fmt.Fprintln(table)
	}
	var sizes, widths, hostRates []float64
	for _, size := range costmodel.Sizes {
		sizes = append(sizes, float64(size))
	}
	row("bytes", "%.0f", 1, sizes)
	for _, c := range t.Curves() {
		row(c.Name+", µs", "%.1f", 1e6, c.Curve[:])
	}
	for i, kind := range [costmodel.Widths]fold.Kind{fold.Int8, fold.BFloat16, fold.Float32, fold.Float64, fold.Complex128} {
		widths, hostRates = append(widths, float64(int(1)<<i)), append(hostRates, 3*t.HostRate[kind][fold.Sum])
	}
	row("element bytes", "%.0f", 1, widths)
	row("device sum, GB/s", "%.0f", 1e-9, t.DeviceRate[:])
	row("host sum in cache, GB/s", "%.0f", 1e-9, hostRates)
	return table.Flush()
}
