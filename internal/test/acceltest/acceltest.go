// Package acceltest checks that package accel behaves as documented on one back end, through the
// public API. Package drivertest does the same for the layer below.
//
// The suite opens and closes its own devices and owns every buffer that it uses. It
// reads the devices' counters and changes the process's offload policy and environment,
// so nothing else in the process may run meanwhile. The one test that faults a device
// does so in a child process, and not under -test.short.
package acceltest

import (
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/sys/race"
)

// maxDevices bounds how many devices the suite opens, as each can take a second. On the
// emulator that is one device, a peer that it reaches, and one that it does not.
const maxDevices = 3

// A suite is what all the tests of one Run share.
type suite struct {
	open    func(index int) (*accel.Device, error)
	count   int
	devices []*accel.Device
	small   bool // try fewer cases
	sample  bool

	faultName string
}

// A Subject is a back end to be tested.
type Subject struct {
	Open    func(index int) (*accel.Device, error)
	Devices int
	// Fault is part of the error of a kernel that accesses freed memory. It is empty if that may end the process.
	Fault string
	// Sample has the tests try few operators, for a back end that compiles each.
	Sample bool
}

// Run tests a back end, as far as it has the capabilities.
func Run(t *testing.T, subject Subject) {
	IsolateCache(t)
	s := &suite{open: subject.Open, count: subject.Devices, faultName: subject.Fault, sample: subject.Sample}
	s.small = testing.Short() || race.Enabled || s.sample

	// These need the device to themselves.
	t.Run("Open", func(t *testing.T) { testOpen(&fixture{T: t, suite: s}) })
	t.Run("CloseDevice", func(t *testing.T) { testCloseDevice(&fixture{T: t, suite: s}) })
	t.Run("ClosePeer", func(t *testing.T) { testClosePeer(&fixture{T: t, suite: s}) })
	t.Run("DeviceFault", func(t *testing.T) { testDeviceFault(&fixture{T: t, suite: s}) })

	whole := &fixture{T: t, suite: s}
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"Independence", testIndependence},
		{"FreeOnLaterStream", testFreeOnLaterStream},
		{"Info", testInfo},
		{"Refusals", testRefusals},
		{"DefaultStream", testDefaultStream},
		{"AdoptStream", testAdoptStream},
		{"CloseStream", testCloseStream},
		{"Events", testEvents},
		{"EventsBetweenStreams", testEventsBetweenStreams},
		{"Contexts", testContexts},
		{"QueuingNeverWaits", testQueuingNeverWaits},
		{"HostFailure", testHostFailure},
		{"Kinds", testKinds},
		{"Managed", testManaged},
		{"Pin", testPin},
		{"Wrap", testWrap},
		{"Freed", testFreed},
		{"FreeWaits", testFreeWaits},
		{"OutOfMemory", testOutOfMemory},
		{"GoMemory", testGoMemory},
		{"Pool", testPool},
		{"PoolBlocks", testPoolBlocks},
		{"PoolReuse", testPoolReuse},
		{"PoolHandOver", testPoolHandOver},
		{"FreeInFlight", testFreeInFlight},
		{"FreeBesideAnotherStream", testFreeBesideAnotherStream},
		{"Copy", testCopy},
		{"Chain", testChain},
		{"Memmove", testMemmove},
		{"Temporary", testTemporary},
		{"Fill", testFill},
		{"ReducePlaces", testReducePlaces},
		{"ReduceTypes", testReduceTypes},
		{"Accumulate", testAccumulate},
		{"DefinedOperators", testDefinedOperators},
		{"DefinedRates", testDefinedRates},
		{"DefinedWhileBlocked", testDefinedWhileBlocked},
		{"ReadOnlySource", testReadOnlySource},
		{"BadArguments", testBadArguments},
		{"Graph", testGraph},
		{"CaptureRefusals", testCaptureRefusals},
		{"GraphLifetime", testGraphLifetime},
		{"Status", testStatus},
		{"TimedEvents", testTimedEvents},
		{"View", testView},
		{"Counters", testCounters},
		{"BoundedStaging", testBoundedStaging},
		{"StagesOverlap", testStagesOverlap},
		{"Peers", testPeers},
		{"UnsharedPeer", testUnsharedPeer},
		{"Goroutines", testGoroutines},
	} {
		t.Run(test.name, func(t *testing.T) {
			for index := len(s.devices); index < min(s.count, maxDevices); index++ {
				r := &fixture{T: t, suite: s}
				d := r.openDevice(index)
				whole.atEnd(d.Close)
				s.devices = append(s.devices, d)
			}
			r := &fixture{T: t, suite: s, device: s.devices[0]}
			r.stream = r.newStream(r.device)
			test.run(r)
		})
	}
}

// IsolateCache gives the test an empty cache of the bandwidth model's tables.
func IsolateCache(tb testing.TB) {
	dir := tb.TempDir()
	for _, variable := range []string{"XDG_CACHE_HOME", "HOME", "TMPDIR"} {
		tb.Setenv(variable, dir)
	}
}
