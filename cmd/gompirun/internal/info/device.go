package info

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

func describeBackend(b *strings.Builder, name string, count func() (int, error), open func(int) (*accel.Device, error)) {
	devices, err := count()
	if err != nil {
		fmt.Fprintf(b, "%-10s none (%v)\n", name, err)
	}
	for index := range devices {
		d, err := open(index)
		if err == nil {
			err = errors.Join(describe(b, d), d.Close())
		}
		if err != nil {
			fmt.Fprintf(b, "%-10s %v\n", fmt.Sprintf("%s:%d", name, index), err)
		}
	}
}

func describe(b *strings.Builder, d *accel.Device) error {
	info, peak := opaque.Unwrap(d).Info(), ""
	if info.PeakBandwidth > 0 {
		peak = fmt.Sprintf(", peak %.0f GB/s", info.PeakBandwidth/1e9)
	}
	fmt.Fprintf(b, "%-10s %s, %.0f GiB%s, driver %s, %s\n", d, info.Name, float64(info.Memory)/(1<<30), peak, info.Driver, d.Info().UUID)
	if info.Backend == "cuda" && !info.TimeSliced {
		fmt.Fprintf(b, "%-10s under MPS\n", "")
	}
	for c := range driver.Capabilities {
		if !info.Has(c) {
			fmt.Fprintf(b, "%-10s lacks %v, since %s\n", "", c, info.Lacks[c])
		}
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
