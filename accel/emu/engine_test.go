package emu

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/internal/test/acceltest"
)

func TestEngine(t *testing.T) {
	t.Cleanup(func() { goleak.VerifyNone(t) })
	acceltest.Run(t, acceltest.Subject{Open: Open, Devices: count(t), Fault: "EMU_ERROR_ILLEGAL_ADDRESS"})
}
