package job

import (
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/netauth"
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

	Engine        string
	InitTimeout   time.Duration
	SecretFile    string
	RendezvousDir string
	Interfaces    string
	Ports         string
	TLS           bool
}

// resolved fills in the variables and the defaults, and checks all values.
func (s Settings) resolved() (Settings, error) {
	var errs [11]error
	s.Transport, errs[0] = settings.Transport.Resolve(s.Transport)
	s.Offload, errs[1] = settings.Offload.Resolve(s.Offload)
	s.SIMD, errs[2] = settings.SIMD.Resolve(s.SIMD)
	s.Algorithm, errs[3] = settings.Algorithm.Resolve(s.Algorithm)
	s.Log, errs[4] = settings.Log.Resolve(s.Log)
	s.Heartbeat, errs[5] = settings.Heartbeat.Resolve(s.Heartbeat)
	s.Stall, errs[6] = settings.Stall.Resolve(s.Stall)
	s.Engine, errs[7] = settings.Engine.Resolve(s.Engine)
	s.InitTimeout, errs[8] = settings.InitTimeout.Resolve(s.InitTimeout)
	s.TLS, errs[9] = settings.TLS.Switch(s.TLS)
	_, errs[10] = s.binding()
	s.SecretFile = settings.SecretFile.Resolve(s.SecretFile)
	s.RendezvousDir = settings.RendezvousDir.Resolve(s.RendezvousDir)
	return s, errors.Join(errs[:]...)
}

// binding returns where the settings let a rank listen.
func (s Settings) binding() (b netauth.Binding, err error) {
	var errs [2]error
	b.Interfaces, errs[0] = settings.Parse(settings.Interfaces, s.Interfaces, netauth.ParseInterfaces)
	b.Ports, errs[1] = settings.Parse(settings.Ports, s.Ports, netauth.ParsePorts)
	return b, errors.Join(errs[:]...)
}

// Config is all that a rank starts from. The fields after Identity are for tests.
type Config struct {
	Settings
	// Identity is a place at a launcher's hub. If it is zero, Join finds out from the engine.
	Identity bootstrap.Identity

	Logger *slog.Logger // in place of standard error
	Host   string       // only ranks with the same Host count as being on one host
	Slab   int          // bytes that the algorithms work on at a time; the same on all ranks
	// Sabotage, if not nil, is what setting up shared memory fails with.
	Sabotage error
	Env      bootstrap.Env // in place of the engine's variables
	// Machine, where it differs, has ranks reach each other as those on other machines do.
	Machine string
	Decoys  []netip.AddrPort // wrong addresses that the rank advertises to other machines
}
