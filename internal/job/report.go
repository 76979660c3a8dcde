package job

import (
	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/meter"
	"github.com/gompirun/gompi/internal/offload"
)

// attend has the launcher's questions answered, once the rank has started up.
func (j *Job) attend() {
	if j.hub.MetricsWanted() {
		j.Meter.Start()
	}
	j.hub.AnswerWith(func(t bootstrap.Topic) []byte {
		if t == bootstrap.Metrics {
			return j.Reading().Encode()
		}
		return []byte(j.Whereabouts())
	})
}

// Reading returns the meter's counts, with those that links, waits and devices keep. It
// works after Close too.
func (j *Job) Reading() *meter.Reading {
	r := j.Meter.Read()
	rings, sockets := j.Endpoint.Traffic()
	r.SHM.Sent += rings.Sent
	r.SHM.Received += rings.Received
	r.TCP = meter.Traffic{Sent: sockets.Sent, Received: sockets.Received}
	r.Waited = j.Office.Waits.Total()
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
