package drivertest

import (
	"fmt"

	"github.com/gompirun/gompi/internal/offload/driver"
)

func testPeers(r *fixture) {
	if len(r.devices) == 1 {
		r.Skip("there is one device")
	}
	for i := 1; i < len(r.devices); i++ {
		for _, pair := range [][2]int{{0, i}, {i, 0}} {
			r.run(fmt.Sprintf("%dTo%d", pair[0], pair[1]), func(r *fixture) {
				testPeer(r.newFixture(r.T, r.devices[pair[0]]), r.newFixture(r.T, r.devices[pair[1]]))
			})
		}
	}
}

// testPeer has r use the memory and the events of peer.
func testPeer(r, peer *fixture) {
	if r.device.Info().Context != peer.device.Info().Context {
		if r.device.Reach(peer.device) || r.stream.Wait(peer.newEvent()) == nil {
			r.Error("the device can use the memory or the events of another context")
		}
		return
	}
	data := noise(4099, 1)
	theirs := peer.places(len(data))
	r.must(checkLookup(r.device, theirs["pinned"]))

	reaches := r.device.Reach(peer.device)
	if again := r.device.Reach(peer.device); again != reaches {
		r.Errorf("Reach gives %v and then %v", reaches, again)
	}
	r.Logf("reaches: %v", reaches)
	for _, name := range []string{"device", "unshared"} {
		if found, err := r.device.Lookup(theirs[name].Addr, len(data)); err == nil {
			r.Errorf("Lookup finds %+v, the %s memory of another device", found, name)
		}
	}
	if reaches {
		delete(theirs, "unshared")
		theirs["newer device"] = peer.alloc(driver.DeviceMemory, len(data))
	} else {
		theirs = map[string]driver.Allocation{"pinned": theirs["pinned"]}
	}
	mine := r.alloc(driver.DeviceMemory, len(data))
	for name, b := range theirs {
		r.must(peer.stream.Upload(b.Addr, data))
		r.must(r.stream.Copy(mine.Addr, b.Addr, len(data)))
		r.must(double(r.stream, b.Addr, mine.Addr, len(data)))
		r.must(double(r.stream, mine.Addr, b.Addr, len(data)))
		r.must(r.stream.Copy(b.Addr, mine.Addr, len(data)))
		r.sync()
		peer.expect("the peer's "+name+" memory", b.Addr, doubled(doubled(data)))
	}
	peer.checkWait(r)
}
