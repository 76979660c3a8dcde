package offload

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

const (
	// usersTTL is how long the number of a GPU's users is cached.
	usersTTL = 10 * time.Millisecond
	// The hint is logged when switches have taken hintShare of a hintWindow.
	hintWindow = time.Second
	hintShare  = 0.1
)

// sharing is what a process knows of the others on its GPU, and of the time that they cost it.
type sharing struct {
	lock         gpuLock
	usersExpires atomic.Int64 // the backoff.Now at which users must be refreshed
	users        atomic.Int32

	hinted      atomic.Bool
	mu          sync.Mutex
	windowStart time.Duration
	switches    float64 // the seconds that they have taken since then
}

// users returns how many processes have the GPU open, this one included.
func (d *Device) users() int {
	s := &d.sharing
	if now := backoff.Now(); int64(now) >= s.usersExpires.Load() {
		s.users.Store(int32(1 + s.lock.otherUsers()))
		s.usersExpires.Store(int64(now + usersTTL))
	}
	return int(s.users.Load())
}

// TookASwitch reports whether work that reads and writes this many bytes has taken so long that the GPU
// must have been switched from another process.
func (d *Device) TookASwitch(took time.Duration, bytes int) bool {
	const assumedPeak = 1e12 // for a device that does not tell its own
	expected := float64(bytes) / (costmodel.Efficiency * cmp.Or(d.info.PeakBandwidth, assumedPeak))
	return d.info.Switch > 0 && took.Seconds() > expected+d.info.Switch/2
}

// CountSwitches notes that a call has waited for the GPU to switch between processes. Once that costs
// much time, one of the processes logs a hint.
func (d *Device) CountSwitches(n int) {
	s := &d.sharing
	if !d.info.TimeSliced || s.hinted.Load() || !s.addSwitches(float64(n)*d.info.Switch, backoff.Now()) || d.users() == 1 {
		return
	}
	p, err := ProcessPolicy()
	if err == nil && !s.hinted.Swap(true) && s.lock.lockHint() {
		p.log.Warn("processes that share a GPU are losing much time while it switches between them: "+d.info.SwitchRemedy,
			"gpu", d.info.Name, "processes", d.users())
	}
}

// addSwitches reports whether the switches of the current window are worth a hint.
func (s *sharing) addSwitches(seconds float64, now time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if now-s.windowStart > hintWindow {
		s.windowStart, s.switches = now, 0
	}
	s.switches += seconds
	return s.switches >= hintShare*hintWindow.Seconds()
}
