package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport"
	"github.com/gompirun/gompi/transport/shm"
	"github.com/gompirun/gompi/transport/tcp"
)

// builtIn lists the transports in order of preference, with their default options.
var builtIn = []*transport.Transport{shm.New(shm.Options{}), tcp.New(tcp.Options{})}

// providers returns the transports in order of preference: the one that the settings name, if they
// name one, and then the others. Links takes the place of the built-in transport of the same name.
func (c Config) providers() (all []link.Provider) {
	for _, t := range builtIn {
		if c.Links != nil && nameOf(c.Links) == nameOf(t) {
			t = c.Links
		}
		at := len(all)
		if nameOf(t) == c.Transport {
			at = 0
		}
		all = slices.Insert(all, at, *opaque.Unwrap(t))
	}
	return all
}

func nameOf(t *transport.Transport) string { return (*opaque.Unwrap(t)).Traits().Name }

// checkTransports checks the options of all transports, and the variables behind those.
func (c Config) checkTransports() (err error) {
	for _, p := range c.providers() {
		err = errors.Join(err, p.Check())
	}
	return err
}

// resolvedTransport returns the value of settings.Transport that the fields and the variable give.
func (c Config) resolvedTransport() (string, error) {
	if c.Links == nil {
		return settings.Transport.Resolve(c.Transport)
	}
	provider := *opaque.Unwrap(c.Links)
	if provider == nil {
		return "", errors.New("Config.Links is not a transport from shm.New or tcp.New")
	}
	given := nameOf(c.Links)
	name, err := settings.Transport.Resolve(cmp.Or(c.Transport, given))
	if err == nil && name != given && name != settings.Auto {
		err = fmt.Errorf("Config.Transport is %q, but Config.Links is the transport %s", c.Transport, given)
	}
	return name, err
}

// allowsSharedMemory reports whether the ranks of a host try to share a segment.
func (c Config) allowsSharedMemory() bool {
	return c.Transport == settings.Auto || c.requiresSharedMemory()
}

// requiresSharedMemory reports whether Init fails unless all ranks are neighbours.
func (c Config) requiresSharedMemory() bool { return c.Transport == settings.SHM }
