// Package drivertest checks that a back end meets the contract of package driver, and requires
// nothing more of it. It never makes an access that the contract forbids, since on a GPU that
// destroys the context.
//
// With -test.short the suite is small enough for a sanitizer, and still runs every
// kernel. Blocks past 4 GiB are tried on real hardware, and elsewhere when
// GOMPI_TEST_LARGE=1.
//
// The suite opens and closes its own devices and owns every buffer that it uses. It
// watches free memory and changes the process's SIMD level, so nothing else in the
// process may run meanwhile.
package drivertest

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/sys/race"
)

// maxDevices bounds how many devices the suite opens, as each can take a second.
const maxDevices = 4

// Main is the whole of a back end's TestMain. It serves the child process of the sharing
// tests, or else runs the tests, and exits.
func Main(m *testing.M, open func(index int) (driver.Device, error)) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	if err := serve(open, os.Stdin, os.NewFile(replyFD, "replies")); err != nil {
		fmt.Fprintln(os.Stderr, "drivertest child:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A Subject is a back end to be tested.
type Subject struct {
	Open    func(index int) (driver.Device, error)
	Devices int
	OnCPU   bool // the devices are software, and get less work than a GPU
	// Sample has the tests take one operator each, and be small. A back end that compiles them needs minutes for all.
	Sample bool
}

// Run tests a back end, as far as it has the capabilities. TestMain must call Main.
func Run(t *testing.T, subject Subject) {
	open, devices := subject.Open, subject.Devices
	t.Run("NoDevice", func(t *testing.T) {
		for _, index := range []int{-1, devices} {
			if _, err := open(index); !errors.Is(err, driver.ErrNoDevice) {
				t.Errorf("opening device %d of %d: got %v, want ErrNoDevice", index, devices, err)
			}
		}
	})

	s := &suite{open: open}
	for index := range min(devices, maxDevices) {
		s.devices = append(s.devices, s.openDevice(t, index))
	}
	if len(s.devices) == 0 {
		t.Fatal("the back end has no devices")
	}
	for _, d := range s.devices {
		if err := d.LoadBuiltIn(); err != nil && d.Info().Lacks[driver.Precompiled] == "" {
			t.Fatal(err)
		}
	}
	s.hardware = !subject.OnCPU
	s.sample = subject.Sample
	s.small = testing.Short() || s.sample || !s.hardware && race.Enabled

	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"Info", testInfo},
		{"Refusals", testRefusals},
		{"Alloc", testAlloc},
		{"Unshared", testUnshared},
		{"FreeMemory", testFreeMemory},
		{"OutOfMemory", testOutOfMemory},
		{"Pin", testPin},
		{"Managed", testManaged},
		{"SecondOpening", testSecondOpening},
		{"Copy", testCopy},
		{"CopyBoxes", testCopyBoxes},
		{"Move", testMove},
		{"Notice", testNotice},
		{"Fill", testFill},
		{"Pageable", testPageable},
		{"Order", testOrder},
		{"Independence", testIndependence},
		{"ManySourcesOnTwoStreams", testManySourcesOnTwoStreams},
		{"Events", testEvents},
		{"SignalAwait", testSignalAwait},
		{"Flags", testFlags},
		{"Guard", testGuard},
		{"AbortLag", testAbortLag},
		{"GuardInAGraph", testGuardInAGraph},
		{"Capture", testCapture},
		{"TimedEvents", testTimedEvents},
		{"AdoptStream", testAdoptStream},
		{"CloseStream", testCloseStream},
		{"NoAllocation", testNoAllocation},
		{"Goroutines", testGoroutines},
		{"UserKernel", testUserKernel},
		{"DefinedOperations", testDefinedOperations},
		{"DefinedAtRandom", testDefinedAtRandom},
		{"DefinedShapes", testDefinedShapes},
		{"DefinedLoad", testLoad},
		{"BuiltInLoad", testLoadBuiltIn},
		{"Matrix", testMatrix},
		{"FoldParts", testFoldParts},
		{"FoldList", testFoldList},
		{"ManyLongLists", testManyLongLists},
		{"BadLists", testBadLists},
		{"Scan", testScan},
		{"Accumulate", testAccumulate},
		{"AllocationEdges", testAllocationEdges},
		{"Exhaustive", testExhaustive},
		{"HostAgainstDevice", testHostAgainstDevice},
		{"Long", testLong},
		{"Large", testLarge},
		{"Peers", testPeers},
		{"Sharing", testSharing},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(s.newFixture(t, s.devices[0])) })
	}
}

// A suite is what all the tests of one Run share.
type suite struct {
	open     func(index int) (driver.Device, error)
	devices  []driver.Device
	hardware bool
	sample   bool // of the operators
	small    bool // run each thing once or twice, not at every size
}

func (s *suite) openDevice(t *testing.T, index int) driver.Device {
	t.Helper()
	d, err := s.open(index)
	if err != nil {
		t.Fatalf("opening device %d: %v", index, err)
	}
	atEnd(t, d.Close)
	return d
}

// scale picks a size for the kind of run.
func (s *suite) scale(small, emulated, hardware int) int {
	switch {
	case s.small:
		return small
	case s.hardware:
		return hardware
	}
	return emulated
}

// atEnd calls undo when the test ends.
func atEnd(t *testing.T, undo func() error) {
	t.Cleanup(func() {
		if err := undo(); err != nil {
			t.Errorf("cleaning up: %v", err)
		}
	})
}
