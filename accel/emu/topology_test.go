package emu

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/driver"
)

func setTopology(t *testing.T, devices, links string) {
	t.Setenv(devicesVariable, devices)
	t.Setenv(linksVariable, links)
}

func TestTheVariablesGiveTheTopology(t *testing.T) {
	for _, c := range []struct {
		devices, links string
		want           string // for each device, which it reaches
	}{
		{"", "", "yy-- yy-- --yy --yy"},
		{"1", "", "y"},
		{" 3 ", " ", "yy- yy- --y"},
		{"3", "all", "yyy yyy yyy"},
		{"3", " None ", "y-- -y- --y"},
		{"3", "0-1,1-2", "yy- yyy -yy"},
		{"4", "0 + 2 - 3, 1", "y-yy -y-- y-yy y-yy"},
		{"2", "0-7", "yy yy"},
		{"8", "", "yy------ yy------ --yy---- --yy---- ----yy-- ----yy-- ------yy ------yy"},
		{"8", "0-3,4-7,0+4", "yyyyy--- yyyy---- yyyy---- yyyy---- y---yyyy ----yyyy ----yyyy ----yyyy"},
	} {
		t.Run(c.devices+" "+c.links, func(t *testing.T) {
			setTopology(t, c.devices, c.links)
			var all []*fixture
			for index := range count(t) {
				all = append(all, newFixture(t, index))
			}
			rows := make([]string, len(all))
			for i, r := range all {
				for _, peer := range all {
					rows[i] += map[bool]string{true: "y", false: "-"}[r.device.Reach(peer.device)]
				}
			}
			if got := strings.Join(rows, " "); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			if _, err := Open(len(all)); !errors.Is(err, accel.ErrNoDevice) {
				t.Errorf("opening one device more: got %v, want ErrNoDevice", err)
			}
		})
	}
}

func TestBadVariablesAreExplained(t *testing.T) {
	for variable, c := range map[string]struct {
		values []string
		advice string
	}{
		devicesVariable: {[]string{"0", "-1", "9", "two", "2.0", "1 2"}, "a number from 1 to 8"},
		linksVariable: {
			[]string{"0-8", "8", "3-1", "-1", "0-", "0-1,", "0+", "0-1-2", "0 1", "0-1 2-3", "0;1", "all,0", "pairs"},
			"all, none, or groups of the devices 0 to 7",
		},
	} {
		for _, value := range c.values {
			setTopology(t, "", "")
			t.Setenv(variable, value)
			want := fmt.Sprintf("%s is %q: want %s", variable, value, c.advice)
			if n, err := Count(); n != 0 || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("Count gives %d, %v, want an error that says %s", n, err, want)
				continue
			}
			// A program that does without a device on ErrNoDevice would hide the mistake.
			if _, err := Open(0); err == nil || errors.Is(err, accel.ErrNoDevice) || !strings.Contains(err.Error(), want) {
				t.Errorf("Open gives %v, want an error other than ErrNoDevice that says %s", err, want)
			}
		}
	}
}

type link struct{ from, to int }

// expectTraffic checks how many bytes the work that queue puts on r's stream moves over every link.
func (r *fixture) expectTraffic(what string, want map[link]int64, queue func() error) {
	r.Helper()
	got := map[link]int64{}
	add := func(sign int64) {
		for from := range maxDevices {
			for to := range maxDevices {
				got[link{from, to}] += sign * Traffic(from, to)
			}
		}
	}
	add(-1)
	r.must(queue())
	r.must(finish(r.stream.Done))
	add(1)
	maps.DeleteFunc(got, func(_ link, n int64) bool { return n == 0 })
	if !maps.Equal(got, want) {
		r.Errorf("%s: the traffic is %v, want %v", what, got, want)
	}
}

func TestTraffic(t *testing.T) {
	r, peer := newFixture(t, 0), newFixture(t, 1)
	r.device.Reach(peer.device)
	mine, theirs := r.alloc(80).Addr, peer.alloc(80).Addr
	pinned := peer.allocated(peer.device.Alloc(driver.PinnedMemory, 40)).Addr
	managed := peer.allocated(peer.device.Alloc(driver.ManagedMemory, 40)).Addr
	for name, transfer := range transfers {
		for what, c := range map[string]struct {
			dst, src driver.Addr
			want     map[link]int64
		}{
			"within the device": {mine, mine + 40, nil},
			"from the peer":     {mine, theirs, map[link]int64{{1, 0}: 40}},
			"to the peer":       {theirs, mine, map[link]int64{{0, 1}: 40}},
			"within the peer":   {theirs, theirs + 40, map[link]int64{{0, 1}: 40, {1, 0}: 40}},
			"on the host":       {pinned, managed, nil},
		} {
			r.expectTraffic(name+" "+what, c.want, func() error { return transfer(r, c.dst, c.src) })
		}
	}
	r.expectTraffic("one source to two destinations", map[link]int64{{1, 0}: 40}, func() error {
		return r.stream.Move([]driver.Move{{Size: 40, Srcs: 1, Dsts: 2}}, []driver.Addr{theirs, mine, mine + 40})
	})
	for _, l := range []link{{-1, 0}, {0, -1}, {maxDevices, 0}, {0, maxDevices}} {
		if n := Traffic(l.from, l.to); n != 0 {
			t.Errorf("the link %v, which does not exist, has carried %d bytes", l, n)
		}
	}
}

func TestOneKernelScansEightDevices(t *testing.T) {
	setTopology(t, "8", "all")
	const last = maxDevices - 1
	r := newFixture(t, last)
	var operands []driver.Addr
	uuids, want := map[driver.UUID]bool{}, map[link]int64{}
	for index := range maxDevices {
		peer := newFixture(t, index)
		r.device.Reach(peer.device)
		uuids[peer.device.Info().UUID] = true
		operands = append(operands, peer.alloc(3).Addr)
		r.must(peer.stream.Upload(operands[index], []byte{1, 1, 1}))
		if free, err := peer.device.FreeMemory(); free != deviceMemory-3 || err != nil {
			t.Errorf("device %d has %d bytes free after an allocation of 3, %v", index, free, err)
		}
		if index != last {
			want[link{index, last}], want[link{last, index}] = 3, 3
		}
	}
	if len(uuids) != maxDevices {
		t.Errorf("the devices have %d UUIDs", len(uuids))
	}
	r.expectTraffic("the scan", want, func() error { return r.stream.Scan(r.kernel(fold.Uint8, fold.Sum), operands, operands, 3) })
	for index, addr := range operands {
		r.expectBytes(addr, 3, byte(index+1))
	}
}

// The move has many operands, so that counting and checking them takes long enough to be seen.
func TestAtItsNoticeAMoveIsCountedAndItsMemoryCanBeReleased(t *testing.T) {
	r, peer := newFixture(t, 0), newFixture(t, 1)
	r.device.Reach(peer.device)
	for range 100 {
		theirs, before := peer.alloc(driver.MaxMoveDsts), Traffic(0, 1)
		operands := []driver.Addr{r.alloc(1).Addr}
		for i := range driver.MaxMoveDsts {
			operands = append(operands, theirs.Addr+driver.Addr(i))
		}
		r.must(r.stream.Move([]driver.Move{{Size: 1, Srcs: 1, Dsts: driver.MaxMoveDsts}}, operands))
		r.must(finish(func() (bool, error) {
			_, arrived := r.stream.Notice()
			return arrived, nil
		}))
		if got := Traffic(0, 1) - before; got != driver.MaxMoveDsts {
			t.Fatalf("at the notice, %d of %d bytes are counted", got, driver.MaxMoveDsts)
		}
		r.must(peer.device.Release(theirs))
		r.must(finish(r.stream.Done))
	}
}
