package opencl

import (
	"testing"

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
