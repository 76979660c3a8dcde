package job

import (
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/offload"
)

// answerLauncher starts answering the launcher's queries for the rank's status and metrics.
func (j *Job) answerLauncher() {
	if j.session.MetricsWanted() {
		j.Meter.Start()
	}
	j.session.SetQueryHandler(func(t bootstrap.Topic) []byte {
		if t == bootstrap.Metrics {
			return j.Reading().Encode()
		}
		if j.session.LauncherTakes(bootstrap.Histories) {
			return bootstrap.JoinStatus(j.Control.Status(), j.Control.History().Encode())
		}
		return []byte(j.Control.Status())
	})
}

// Reading returns the meter's counts, together with those that the links, the waits and the devices
// keep. It also works after Close.
func (j *Job) Reading() *meter.Reading {
	r := j.Meter.Read()
	for _, t := range j.Endpoint.Traffic() {
		onBoards := r.Traffic[t.Transport]
		r.Traffic[t.Transport] = meter.Traffic{Sent: onBoards.Sent + t.Sent, Received: onBoards.Received + t.Received}
	}
	r.Waited = j.Endpoint.Waited.Total()
	for _, d := range offload.Devices() {
		c := d.Counters()
		used, reserved, limit, _ := d.Pool() // a device without a pool holds nothing in it
		r.Devices = append(r.Devices, meter.Device{
			Name: d.String(), Up: c.Up, Down: c.Down, Within: c.Within, Staged: c.Staged, Staging: c.Staging,
			Kernels: c.DeviceFolds, PoolUsed: used, PoolReserved: reserved, PoolLimit: limit,
		})
	}
	return &r
}
