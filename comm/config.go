package comm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/communicator"
	"github.com/gompirun/gompi/internal/job"
)

// Config holds a rank's settings. An empty field takes its value from the environment
// variable named beside it, and if that is not set, the first value listed. A variable
// gives a duration as 500ms, 2m or 1h30m, or as a number of seconds.
type Config struct {
	// Transport (GOMPI_TRANSPORT) is auto, shm or tcp, the same on all ranks. With shm,
	// Init fails unless all ranks can share memory.
	Transport string
	// Offload (GOMPI_OFFLOAD) is auto, host or device: who does the arithmetic. With auto
	// the bandwidth model chooses for each message. The host does it whatever the setting
	// where no device can. It also holds for the reductions of package accel.
	Offload string
	// SIMD (GOMPI_SIMD) is auto, avx512, avx2 or none. It holds for the whole process.
	SIMD string
	// Algorithm (GOMPI_ALGORITHM) is auto, whole, sliced, doubling, direct or hierarchical,
	// the same on all ranks. A collective that the named algorithm cannot run chooses as
	// with auto.
	Algorithm string
	// Log (GOMPI_LOG) is warn, info or debug: how much goes to standard error.
	Log string

	// Heartbeat (GOMPI_HEARTBEAT) is how long a silent host is given before it counts as
	// lost, the same on all ranks. The default is 30 s.
	Heartbeat time.Duration
	// Stall (GOMPI_STALL) is how long a collective waits before the stall is logged. The
	// default is 30 s.
	Stall time.Duration
}

// Init joins the job that this process was started in, and returns the communicator of all
// its ranks once they have all called Init. Each rank calls it once. The context governs
// only this call.
func Init(ctx context.Context, cfg Config) (*Comm, error) {
	if ctx == nil {
		return nil, errors.New("init: the context is nil")
	}
	id, err := bootstrap.FromEnv()
	if err != nil {
		return nil, fmt.Errorf("init: %w", err)
	}
	c, err := communicator.Init(ctx, job.Config{Settings: job.Settings(cfg), Identity: id})
	if err != nil {
		return nil, fmt.Errorf("init: %w", err)
	}
	return (*Comm)(c), nil
}
