package offload

import (
	"context"
	"log/slog"
	"math"
	"sync/atomic"

	"github.com/gompirun/gompi/internal/fold"
	"github.com/gompirun/gompi/internal/offload/costmodel"
	"github.com/gompirun/gompi/internal/settings"
)

// Side says whether the host or the device does a fold's arithmetic.
type Side uint8

// The sides.
const (
	HostSide Side = iota
	DeviceSide
)

func (s Side) String() string {
	if s == DeviceSide {
		return settings.Device
	}
	return settings.Host
}

// Policy chooses the side for each fold. It does not change once made.
type Policy struct {
	mode  string
	log   *slog.Logger
	debug bool
	noted *costmodel.Costs // or nil
}

// NewPolicy returns the policy for a value of settings.Offload.
func NewPolicy(mode string, log *slog.Logger) *Policy {
	return &Policy{mode: mode, log: log, debug: log.Enabled(context.Background(), slog.LevelDebug)}
}

var processPolicy atomic.Pointer[Policy]

// SetProcessPolicy sets the policy for folds that belong to no communicator.
func SetProcessPolicy(p *Policy) { processPolicy.Store(p) }

// ProcessPolicy returns what was last set, or else the environment's policy.
func ProcessPolicy() (*Policy, error) {
	if p := processPolicy.Load(); p != nil {
		return p, nil
	}
	mode, err := settings.Offload.Resolve("")
	if err != nil {
		return nil, err
	}
	level, err := settings.Log.Resolve("")
	if err != nil {
		return nil, err
	}
	processPolicy.CompareAndSwap(nil, NewPolicy(mode, settings.Logger(level)))
	return processPolicy.Load(), nil
}

// hostOnlyBytes is the size up to which the host always wins on host operands: its slowest fold
// of that size ends before a kernel could start.
const hostOnlyBytes = 1024

// HostSuffices reports whether a fold of this size on host operands can go to the host without an
// estimate. It keeps the cost model off the path of small messages.
func (p *Policy) HostSuffices(k *fold.Kernel, bytes int) bool {
	d := Default()
	switch {
	case d == nil:
		return true
	case p.mode == settings.Device:
		return false
	case bytes <= hostOnlyBytes:
		return true
	}
	t := d.model.table.Load()
	return !p.debug && (p.mode == settings.Host || t != nil && t.Trivial(k, bytes))
}

// OnDevice returns a policy that logs as p does, and chooses the device wherever it can.
func (p *Policy) OnDevice() Policy { return Policy{settings.Device, p.log, p.debug, p.noted} }

// OnHost returns a policy that logs as p does, and never calls a driver.
func (p *Policy) OnHost() Policy { return Policy{settings.Host, p.log, p.debug, p.noted} }

// Noting returns a policy that chooses as p does, and writes the model's estimates to costs. It is for one goroutine at a time.
func (p *Policy) Noting(costs *costmodel.Costs) Policy { return Policy{p.mode, p.log, p.debug, costs} }

// note leaves out a cost that only says whether its side is ruled out.
func (p *Policy) note(c costmodel.Costs) {
	if p.noted == nil {
		return
	}
	if c.Host > 0 && !math.IsInf(c.Host, 1) {
		p.noted.Host = c.Host
	}
	if c.Device > 0 && !math.IsInf(c.Device, 1) {
		p.noted.Device = c.Device
	}
}

// AllowsDevice reports whether a device may do a collective that has this operator, or none.
func (p *Policy) AllowsDevice(k *fold.Kernel) bool {
	return k == nil || p.mode != settings.Host && k.Code != fold.User
}

// Estimate returns the cost of m on each side. If one side is ruled out, it costs infinity and
// the other costs zero. That is so of a device that cannot be measured. d is nil in a process that has no device.
func (p *Policy) Estimate(d *Device, m costmodel.Reduction) costmodel.Costs {
	onlyHost := costmodel.Costs{Device: math.Inf(1)}
	switch {
	case d == nil || p.mode == settings.Host || m.Kernel.Code == fold.User:
		return onlyHost
	case p.HostSuffices(m.Kernel, m.Bytes) && !m.HasDeviceOperand():
		return onlyHost
	}
	if err := d.info.Computes(m.Kernel); err != nil && m.Factors == 0 {
		p.warnOfFallback(d, err)
		return onlyHost
	}
	if p.mode == settings.Device {
		return costmodel.Costs{Host: math.Inf(1)}
	}
	costs, err := d.Estimate(m)
	if err != nil {
		p.warnOfFallback(d, err)
		return onlyHost
	}
	p.note(costs)
	return costs
}

// warnOfFallback logs, once for each device, why the host does its work.
func (p *Policy) warnOfFallback(d *Device, cause error) {
	if !d.model.failureLogged.Swap(true) {
		p.log.Warn("the host operator runs in place of the device's", "device", d.String(), "cause", cause)
	}
}

// Decide returns the cheaper side, and logs the decision.
func (p *Policy) Decide(m costmodel.Reduction, c costmodel.Costs) Side {
	side := HostSide
	if c.Device < c.Host {
		side = DeviceSide
	}
	p.note(c)
	if p.debug {
		p.log.Debug("chose operator", "operator", side.String(), "setting", p.mode, "path", m.Medium.String(),
			"op", m.Operator(), "type", m.Kernel.Type.Name, "bytes", m.Bytes,
			"sources", m.Srcs.String(), "destinations", m.Dsts.String(), "host_us", c.Host*1e6, "device_us", c.Device*1e6)
	}
	return side
}

// Choose estimates m and returns the cheaper side.
func (p *Policy) Choose(d *Device, m costmodel.Reduction) Side { return p.Decide(m, p.Estimate(d, m)) }
