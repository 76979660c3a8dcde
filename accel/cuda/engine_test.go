package cuda

import (
	"testing"

	"github.com/gompirun/gompi/internal/test/acceltest"
)

func TestEngine(t *testing.T) { acceltest.Run(t, Open, needGPU(t)) }
