package opencl

import (
	"testing"

	"github.com/gompirun/gompi/accel/opencl/internal/clc"
	"github.com/gompirun/gompi/internal/offload/driver/drivertest"
	"github.com/gompirun/gompi/internal/test/acceltest"
)

func TestConformance(t *testing.T) {
	all := needDevices(t)
	drivertest.Run(t, drivertest.Subject{Open: openDevice, Devices: len(all), OnCPU: all[0].isCPU, Sample: !everyOperator})
}

func TestEngine(t *testing.T) {
	acceltest.Run(t, acceltest.Subject{Open: Open, Devices: len(needDevices(t)), Sample: !everyOperator})
}

// On a CPU a work-group has one work-item. This tries those of a GPU, and its kernels for two sources.
func TestConformanceWithAGPUsWorkGroups(t *testing.T) {
	d := altered(t, func(*hardware) {})
	if !d.isCPU || !everyOperator {
		t.Skip("it is for a CPU, in a run of all operators")
	}
	d.generator = clc.Generator{GroupSize: 32, Span: 32}
	drivertest.Run(t, drivertest.Subject{Open: d.openOnly, Devices: 1, OnCPU: true, Sample: true})
}
