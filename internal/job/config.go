package job

import (
	"errors"
	"log/slog"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/settings"
)

// Settings are the fields of comm.Config.
type Settings struct {
	Transport string
	Offload   string
	SIMD      string
	Algorithm string
	Log       string

	Heartbeat time.Duration
	Stall     time.Duration
}

// resolved fills in the variables and the defaults, and checks all values.
func (s Settings) resolved() (Settings, error) {
	var errs [7]error
	s.Transport, errs[0] = settings.Transport.Resolve(s.Transport)
	s.Offload, errs[1] = settings.Offload.Resolve(s.Offload)
	s.SIMD, errs[2] = settings.SIMD.Resolve(s.SIMD)
	s.Algorithm, errs[3] = settings.Algorithm.Resolve(s.Algorithm)
	s.Log, errs[4] = settings.Log.Resolve(s.Log)
	s.Heartbeat, errs[5] = settings.Heartbeat.Resolve(s.Heartbeat)
	s.Stall, errs[6] = settings.Stall.Resolve(s.Stall)
	return s, errors.Join(errs[:]...)
}

// Config is all that a rank starts from. The fields after Identity are for tests.
type Config struct {
	Settings
	Identity bootstrap.Identity

	Logger *slog.Logger // in place of standard error
	Host   string       // only ranks with the same Host count as being on one host
	Slab   int          // bytes that the algorithms work on at a time; the same on all ranks
	// Sabotage, if not nil, is what setting up shared memory fails with.
	Sabotage error
}
