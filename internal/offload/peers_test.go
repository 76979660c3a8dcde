package offload

import (
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
	"github.com/gompirun/gompi/internal/settings"
)

func setPeerAccess(t *testing.T, value string) {
	SetPeerAccess(value)
	t.Cleanup(func() { peerAccess.Store(nil) })
}

func TestEitherSideCanTurnPeerAccessOff(t *testing.T) {
	for _, c := range []struct {
		name, owner, importer, config string // the last three are values of the setting
		sameGPU                       bool
		want                          error
	}{
		{name: "by default"},
		{name: "the owner's environment", owner: settings.Off, want: ErrUnreachable},
		{name: "the importer's environment", importer: " OFF ", want: ErrUnreachable},
		{name: "Init", config: settings.Off, want: ErrUnreachable},
		{name: "Init overrides the environment", owner: settings.Off, importer: settings.Off, config: settings.Auto},
		{name: "one GPU needs no peer access", owner: settings.Off, importer: settings.Off, sameGPU: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(settings.PeerAccess.Variable(), c.importer)
			n := newNeighbour(t)
			t.Setenv(settings.PeerAccess.Variable(), c.owner)
			d, _ := openFake(t, 0, func(info *driver.Info) {
				if c.sameGPU {
					info.UUID = n.device.info.UUID
				}
			})
			if c.config != "" {
				setPeerAccess(t, c.config)
			}
			ref := n.export(t, allocOn(t, d, driver.DeviceMemory))
			if got := n.imports.Unreachable(n.device, ownerRank, &ref); got != (c.want != nil) {
				t.Errorf("Unreachable gives %v", got)
			}
			expectIs(t, "Borrow", n.try(t, n.device, n.offer(ref, testSize)), c.want)
		})
	}
}

func TestABadValueOfPeerAccessOpensNoDevice(t *testing.T) {
	t.Setenv(settings.PeerAccess.Variable(), "sometimes")
	_, err := Open("fake", 0, func() (driver.Device, error) {
		t.Error("the driver was opened")
		return nil, driver.ErrNoDevice
	})
	if err == nil || !strings.Contains(err.Error(), `GOMPI_PEER_ACCESS is "sometimes"`) {
		t.Errorf("Open gives the error %v", err)
	}
}

func TestWhichOfAPeersMemoryIsReached(t *testing.T) {
	d, _ := openFake(t, 0)
	peer, _ := openFake(t, 1)
	own, plain := allocOn(t, d, driver.DeviceMemory), allocOn(t, peer, driver.DeviceMemory)
	unshared, err := peer.AllocUnshared(testSize)
	check(t, err)
	srcs := []View{
		own, plain, allocPooled(t, newStream(t, peer), testSize), allocOn(t, peer, driver.ManagedMemory),
		unshared, arena{addr: unshared.Addr()}.wrap(t, peer, 0),
	}
	expect := func(when string, resident, foreign, peerSrcs, peerDsts int) {
		m := d.Describe(sumKernel(fold.Float32), plain, srcs)
		if m.Srcs != (costmodel.PlaceCounts{costmodel.Resident: resident, costmodel.Foreign: foreign}) || m.PeerSrcs != peerSrcs || m.PeerDsts != peerDsts {
			t.Errorf("%s, the sources are %v, and a peer has %d sources and %d destinations", when, m.Srcs, m.PeerSrcs, m.PeerDsts)
		}
	}
	expect("with peer access", 4, 2, 2, 1)
	if !peer.Resident(unshared) {
		t.Error("a device does not reach its own unshared memory")
	}
	setPeerAccess(t, settings.Off)
	expect("without it", 2, 4, 0, 0)
}
