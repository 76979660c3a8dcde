package offload

import (
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/offload/driver"
)

// openShared opens a GPU several times. Each device has its own lock, as another process's would.
func openShared(t *testing.T, users int, timeSliced bool) (devices []*Device) {
	gpu := newGPU()
	for index := range users {
		d, _ := openFake(t, index, func(info *driver.Info) { info.UUID, info.TimeSliced = gpu, timeSliced })
		devices = append(devices, d)
	}
	return devices
}

func TestAGPUsUsersAreCounted(t *testing.T) {
	devices := openShared(t, 4, true)
	alone, _ := openFake(t, len(devices))
	expect := func(when string, want int) {
		t.Helper()
		for _, d := range devices {
			if got := 1 + d.sharing.lock.otherUsers(); got != want {
				t.Errorf("%s, %v counts %d users, want %d", when, d, got, want)
			}
		}
	}
	expect("at first", 4)
	if got := alone.users(); got != 1 {
		t.Errorf("another GPU has %d users", got)
	}
	// Linux joins the adjacent locks of one holder.
	first := devices[0].sharing.lock
	first.lockHint()
	expect("after the first has logged the hint", 4)
	first.lockCalibration(timeout)
	expect("while it is measuring", 4)

	before := devices[0].users()
	check(t, devices[1].Close())
	devices = append(devices[:1], devices[2:]...)
	expect("after one has closed the GPU", 3)
	eventually(t, "the cached count follows", func() bool { return devices[0].users() == before-1 })
}

func TestTheHintIsLoggedOnceForASharedTimeSlicedGPU(t *testing.T) {
	for _, c := range []struct {
		name            string
		users, switches int
		timeSliced      bool
		want            int
	}{
		{"shared", 3, manySwitches, true, 1},
		{"few switches", 3, 1, true, 0},
		{"MPS", 3, manySwitches, false, 0},
		{"alone", 1, manySwitches, true, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, log := logPolicy(t)
			for _, d := range openShared(t, c.users, c.timeSliced) {
				d.CountSwitches(c.switches)
				d.CountSwitches(c.switches)
			}
			if text := log.String(); strings.Count(text, "gompirun --mps") != c.want || strings.Count(text, "processes=3") != c.want {
				t.Errorf("want %d hints, and the log is %q", c.want, text)
			}
		})
	}
}

func TestTheModelIsToldWhoSharesTheGPU(t *testing.T) {
	table := roundTable()
	for _, c := range []struct {
		name                      string
		users, known, wantSharers int // known is what the caller knows of the sharers
		timeSliced, wantSliced    bool
	}{
		{name: "alone", users: 1, timeSliced: true, wantSharers: 1},
		{name: "shared", users: 3, timeSliced: true, wantSharers: 3, wantSliced: true},
		{name: "MPS", users: 3, wantSharers: 3},
		{name: "more users than ranks", users: 6, timeSliced: true, wantSharers: 4, wantSliced: true},
		{name: "known to the caller", users: 3, known: 2, timeSliced: true, wantSharers: 2, wantSliced: true},
		{name: "ranks of one process", users: 1, known: 4, timeSliced: true, wantSharers: 4},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := openShared(t, c.users, c.timeSliced)[0]
			d.model.table.Store(table)
			x := allocOn(t, d, driver.DeviceMemory)
			m := d.DescribeRank(sumKernel(fold.Float32), x, x, costmodel.Board, 4)
			m.Sharers = c.known
			got, err := d.Estimate(m)
			m.Sharers = c.wantSharers
			if c.wantSliced {
				m.Switch, m.SmallUpload = fakeSwitch, fakeTuning.SmallUpload
			}
			if want := table.Estimate(m); err != nil || got != want {
				t.Errorf("the costs are %v, want %v: %v", got, want, err)
			}
		})
	}
}

// roundTable has figures of the order of a GPU's, for sums of float32.
func roundTable() *costmodel.Table {
	t := &costmodel.Table{Launch: 10e-6, Queue: 2e-6}
	for _, c := range t.Curves() {
		for i, size := range costmodel.Sizes {
			c.Curve[i] = t.Launch + float64(size)/40e9
		}
	}
	t.DeviceRate[costmodel.WidthIndex(4)], t.HostRate[fold.Float32][fold.Sum] = 3000e9, 40e9
	return t
}
