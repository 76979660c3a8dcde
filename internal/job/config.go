package job

import (
	"errors"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/transport"
)

// Config has the fields of comm.Config, which documents them.
type Config struct {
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

	Links *transport.Transport

	PeerAccess string
}

// resolved fills in the variables and the defaults, and checks all values.
func (c Config) resolved() (Config, error) {
	var errs [12]error
	c.Transport, errs[0] = c.resolvedTransport()
	if errs[0] == nil {
		errs[0] = c.checkTransports()
	}
	c.Offload, errs[1] = settings.Offload.Resolve(c.Offload)
	c.SIMD, errs[2] = settings.SIMD.Resolve(c.SIMD)
	c.Algorithm, errs[3] = settings.Algorithm.Resolve(c.Algorithm)
	c.Log, errs[4] = settings.Log.Resolve(c.Log)
	c.Heartbeat, errs[5] = settings.Heartbeat.Resolve(c.Heartbeat)
	c.Stall, errs[6] = settings.Stall.Resolve(c.Stall)
	c.Engine, errs[7] = settings.Engine.Resolve(c.Engine)
	c.InitTimeout, errs[8] = settings.InitTimeout.Resolve(c.InitTimeout)
	c.TLS, errs[9] = settings.TLS.Switch(c.TLS)
	_, errs[10] = c.binding()
	c.PeerAccess, errs[11] = settings.PeerAccess.Resolve(c.PeerAccess)
	c.SecretFile = settings.SecretFile.Resolve(c.SecretFile)
	c.RendezvousDir = settings.RendezvousDir.Resolve(c.RendezvousDir)
	return c, errors.Join(errs[:]...)
}

// binding returns where the settings allow a rank to listen.
func (c Config) binding() (b netauth.Binding, err error) {
	var errs [2]error
	b.Interfaces, errs[0] = settings.Parse(settings.Interfaces, c.Interfaces, netauth.ParseInterfaces)
	b.Ports, errs[1] = settings.Parse(settings.Ports, c.Ports, netauth.ParsePorts)
	return b, errors.Join(errs[:]...)
}
