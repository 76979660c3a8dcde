package emu

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/internal/offload/driver/drivertest"
)

func TestMain(m *testing.M) { drivertest.Main(m, open) }

func TestConformance(t *testing.T) {
	t.Cleanup(func() { goleak.VerifyNone(t) })
	drivertest.Run(t, drivertest.Subject{Open: open, Devices: count(t), OnCPU: true})
}
