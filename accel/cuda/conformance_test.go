package cuda

import (
	"testing"

	"github.com/gompirun/gompi/internal/offload/driver/drivertest"
)

func TestMain(m *testing.M) { drivertest.Main(m, openDevice) }

func TestConformance(t *testing.T) {
	drivertest.Run(t, drivertest.Subject{Open: openDevice, Devices: needGPU(t)})
}
