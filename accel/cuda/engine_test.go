package cuda

import (
	"testing"

	"github.com/gompirun/gompi/internal/test/acceltest"
)

func TestEngine(t *testing.T) {
	acceltest.Run(t, acceltest.Subject{Open: Open, Devices: needGPU(t), Fault: "CUDA_ERROR_ILLEGAL_ADDRESS"})
}
