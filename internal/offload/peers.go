package offload

import (
	"sync/atomic"

	"github.com/gompirun/gompi/internal/settings"
)

// peerAccess is the value of settings.PeerAccess that a rank has resolved. While it is nil or empty, each device
// follows the environment as it was when the device was opened.
var peerAccess atomic.Pointer[string]

// SetPeerAccess sets the value of settings.PeerAccess for all devices of the process.
func SetPeerAccess(value string) { peerAccess.Store(&value) }

func (d *Device) hasPeerAccess() bool {
	if value := peerAccess.Load(); value != nil && *value != "" {
		return *value != settings.Off
	}
	return d.peerAccess != settings.Off
}

// Reaches reports whether d can access peer's device memory directly, and enables that access.
func (d *Device) Reaches(peer *Device) bool {
	if d == peer {
		return true
	}
	if !d.sameContext(peer) || !d.hasPeerAccess() || !d.guard.Acquire() {
		return false
	}
	defer d.guard.Release()
	if !peer.guard.Acquire() {
		return false
	}
	defer peer.guard.Release()
	d.mu.Lock()
	defer d.mu.Unlock()
	can, known := d.reach[peer]
	if !known {
		can = d.drv.Reach(peer.drv)
		d.reach[peer] = can
	}
	return can
}
