package offload

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// Device is a process's handle on one device.
type Device struct {
	drv        driver.Device
	info       driver.Info
	id         driver.UUID
	guard      guard.Guard
	opens      int    // under registry.mu
	peerAccess string // the environment's value of the setting

	mu            sync.Mutex
	live          map[*allocation]struct{}
	roots         map[driver.Addr]*allocation // by the address at which each starts
	streams       map[*Stream]struct{}
	events        map[*Event]struct{}
	graphs        map[*Graph]struct{}
	capturing     map[uint64]*Graph // by the driver's number of the capture
	idle          []*SyncStream     // for AcquireStream
	spareEvents   []driver.Event    // for fences
	reach         map[*Device]bool
	defaultStream *Stream

	held            held
	bindings        atomic.Pointer[[]*Binding] // replaced under mu
	replays         replays
	lines           lines
	pendingReleases atomic.Int32 // goroutines that are to release device memory
	pool            pool
	sharing         sharing
	counters        counters
	model           modelState
}

var registry struct {
	mu       sync.Mutex
	open     []*Device
	first    atomic.Pointer[Device]
	byID     atomic.Pointer[map[driver.UUID]*Device]
	watchers map[*func(*Device)]struct{}
}

// Open returns the process's handle on a device, calling open unless it is open
// already. Each Open is matched by a Close.
func Open(backend string, index int, open func() (driver.Device, error)) (*Device, error) {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	for _, d := range registry.open {
		if d.info.Backend == backend && d.info.Index == index {
			d.opens++
			return d, nil
		}
	}
	peerAccess, err := settings.PeerAccess.Resolve("")
	if err != nil {
		return nil, err
	}
	drv, err := open()
	if err != nil {
		return nil, err
	}
	d := &Device{
		drv: drv, info: drv.Info(), opens: 1, peerAccess: peerAccess,
		live: map[*allocation]struct{}{}, roots: map[driver.Addr]*allocation{}, streams: map[*Stream]struct{}{},
		events: map[*Event]struct{}{}, reach: map[*Device]bool{},
		graphs: map[*Graph]struct{}{}, capturing: map[uint64]*Graph{},
	}
	d.id = idOf(&d.info)
	d.pool.limit = d.info.Memory / defaultPoolDivisor
	d.sharing.lock = openGPULock(d.info.UUID)
	registry.open = append(registry.open, d)
	openDevicesChanged()
	return d, nil
}

// openDevicesChanged is called with registry.mu held.
func openDevicesChanged() {
	var first *Device
	if len(registry.open) > 0 {
		first = registry.open[0]
	}
	registry.first.Store(first)
	byID := map[driver.UUID]*Device{}
	for _, d := range registry.open {
		byID[d.id] = d
	}
	registry.byID.Store(&byID)
	for watcher := range registry.watchers {
		(*watcher)(onlyDevice())
	}
}

func onlyDevice() *Device {
	if len(registry.open) != 1 {
		return nil
	}
	return registry.open[0]
}

// WatchOnlyDevice calls f now, and whenever a device has been opened or is about to close, until stop. f gets
// the process's only device, or nil if there are none or several. It must not open or close one.
func WatchOnlyDevice(f func(only *Device)) (stop func()) {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	if registry.watchers == nil {
		registry.watchers = map[*func(*Device)]struct{}{}
	}
	registry.watchers[&f] = struct{}{}
	f(onlyDevice())
	return func() {
		registry.mu.Lock()
		defer registry.mu.Unlock()
		delete(registry.watchers, &f)
	}
}

// Default returns the device that has been open longest, or nil. It serves operations
// whose operands name none.
func Default() *Device { return registry.first.Load() }

// DeviceWith returns the open device that has an ID, or nil. It does not wait for one that is opening or closing.
func DeviceWith(id driver.UUID) *Device {
	if byID := registry.byID.Load(); byID != nil {
		return (*byID)[id]
	}
	return nil
}

// Devices returns the devices that are open.
func Devices() []*Device {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	return slices.Clone(registry.open)
}

// DeviceFor returns the device that should work on the views: the device of the first view in
// device memory, or else of the first pinned view, or else Default.
func DeviceFor(views ...View) *Device {
	var pinner *Device
	for _, v := range views {
		if v.OnDevice() {
			return v.Device()
		}
		if pinner == nil {
			pinner = v.Device()
		}
	}
	if pinner == nil {
		return Default()
	}
	return pinner
}

// Close undoes one Open. The last waits for queued work, then closes the device's
// streams and events and frees its memory.
func (d *Device) Close() error {
	registry.mu.Lock()
	defer registry.mu.Unlock()
	if d.opens == 0 {
		return ErrClosed
	}
	if d.opens == 1 {
		if err := d.checkNoPinnedHeld(); err != nil {
			return err
		}
	}
	d.opens--
	if d.opens > 0 {
		return nil
	}
	registry.open = slices.DeleteFunc(registry.open, func(o *Device) bool { return o == d })
	openDevicesChanged()
	errs := d.closeReplayed()
	// Streams of other devices may still be using this one's memory, and need the device open to
	// do so.
	for _, a := range snapshot(d, d.live) {
		a.awaitUsers()
	}
	d.guard.Close()
	d.guard.Wait()

	for _, s := range snapshot(d, d.streams) {
		err := s.close()
		if !s.private.Load() {
			errs = append(errs, err)
		}
	}
	for _, s := range d.idle { // every SyncStream is idle, since the guard has no references
		errs = append(errs, s.close())
	}
	d.idle = nil
	for _, e := range snapshot(d, d.events) {
		errs = append(errs, e.close())
	}
	for _, a := range snapshot(d, d.live) {
		if a.markFreed() || a.releaseOwed.Swap(false) {
			errs = append(errs, a.waitAndRelease())
		}
	}
	d.awaitFrees()
	for _, e := range d.spareEvents {
		errs = append(errs, e.Close())
	}
	d.sharing.lock.close()
	return errors.Join(append(errs, d.drv.Close())...)
}

func snapshot[K comparable](d *Device, set map[K]struct{}) []K {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Keys(set))
}

func addTo[K comparable](d *Device, set map[K]struct{}, key K) {
	d.mu.Lock()
	defer d.mu.Unlock()
	set[key] = struct{}{}
}

func removeFrom[K comparable](d *Device, set map[K]struct{}, key K) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(set, key)
}

// Driver calls f with the device's driver, for a back end's own functions. The device stays open meanwhile.
func (d *Device) Driver(f func(driver.Device) error) error {
	if !d.guard.Acquire() {
		return ErrClosed
	}
	defer d.guard.Release()
	return f(d.drv)
}

// Info describes the device.
func (d *Device) Info() driver.Info { return d.info }

func (d *Device) String() string { return fmt.Sprintf("%s:%d", d.info.Backend, d.info.Index) }

// ID tells devices apart across processes, as their UUID does. It also tells apart the back ends that serve one GPU.
func (d *Device) ID() driver.UUID { return d.id }

func idOf(info *driver.Info) driver.UUID {
	sum := sha256.Sum256(append(info.UUID[:], info.Backend...))
	return driver.UUID(sum[:])
}

// Has reports whether the device has a capability.
func (d *Device) Has(c driver.Capability) bool { return d.info.Has(c) }

// Require returns an error that gives the reason, unless the device has all the capabilities.
func (d *Device) Require(all ...driver.Capability) error { return d.info.Require(all...) }

// sameContext reports whether two devices have one address space, and can use each other's pinned memory and events.
func (d *Device) sameContext(other *Device) bool {
	return d != nil && other != nil && (d == other || d.info.Backend == other.info.Backend && d.info.Context == other.info.Context)
}

// FreeMemory returns how many bytes of device memory nobody has allocated.
func (d *Device) FreeMemory() (int64, error) {
	if !d.guard.Acquire() {
		return 0, ErrClosed
	}
	defer d.guard.Release()
	return d.drv.FreeMemory()
}
