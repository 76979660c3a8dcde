package emu

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/gompirun/gompi/internal/test/acceltest"
)

func TestEngine(t *testing.T) {
	t.Cleanup(func() { goleak.VerifyNone(t) })
	acceltest.Run(t, Open, count(t))
}
