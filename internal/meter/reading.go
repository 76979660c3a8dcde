package meter

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/gompirun/gompi/internal/settings"
)

// Reading is all that is counted of a rank.
type Reading struct {
	Counts
	Traffic map[string]Traffic `json:"-"` // by the name of the transport
	Calls   []Calls
	Devices []Device
}

// Counts are the figures that every rank has.
type Counts struct {
	OnHost, OnDevice int64 // reductions, by the side that did the arithmetic
	Waited           time.Duration
	Errors           [len(Causes)]int64
}

// Traffic is the bytes that a transport has carried.
type Traffic struct{ Sent, Received int64 }

// Calls are those of one collective by one algorithm.
type Calls struct {
	Collective, Algorithm string

	Bytes   int64 // of the larger operand
	Took    time.Duration
	Buckets [Bounds + 1]uint64 // each call is in one
}

// Device is the figures of an open device. All but Kernels are bytes.
type Device struct {
	Name                              string
	Up, Down, Within                  int64
	Staged, Staging                   int64
	Kernels                           int64
	PoolUsed, PoolReserved, PoolLimit int64
}

// The limits of a reading from another process, which keep its label sets bounded.
const (
	maxCalls   = 256
	maxDevices = 64
	maxName    = 32
)

// Encode returns the bytes from which Decode makes the same reading in another process. They are a JSON
// object, in which each transport's traffic is a member that has its name in upper case. A launcher of
// any release can read it.
func (r *Reading) Encode() []byte {
	b, _ := json.Marshal(r) // integers and strings cannot fail
	for _, name := range settings.Transports {
		if t, ok := r.Traffic[name]; ok {
			traffic, _ := json.Marshal(t)
			b = fmt.Appendf(b[:len(b)-1], ",%q:%s}", strings.ToUpper(name), traffic)
		}
	}
	return b
}

// decodeTraffic returns the traffic of the transports that an encoded reading has.
func decodeTraffic(b []byte) (map[string]Traffic, error) {
	var members map[string]json.RawMessage
	err := json.Unmarshal(b, &members)
	all := map[string]Traffic{}
	for _, name := range settings.Transports {
		if member, ok := members[strings.ToUpper(name)]; ok && err == nil {
			var t Traffic
			err = json.Unmarshal(member, &t)
			all[name] = t
		}
	}
	return all, err
}

// Decode undoes Encode. In what it returns, no two Calls or Devices have the same names.
func Decode(b []byte) (*Reading, error) {
	// An element takes far more memory than its shortest text, so they are counted first.
	var lengths struct{ Calls, Devices []struct{} }
	if err := json.Unmarshal(b, &lengths); err != nil {
		return nil, fmt.Errorf("malformed metrics: %w", err)
	}
	if len(lengths.Calls) > maxCalls || len(lengths.Devices) > maxDevices {
		return nil, fmt.Errorf("malformed metrics: %d kinds of call and %d devices", len(lengths.Calls), len(lengths.Devices))
	}
	r := new(Reading)
	err := json.Unmarshal(b, r)
	if err == nil {
		r.Traffic, err = decodeTraffic(b)
	}
	if err != nil {
		return nil, fmt.Errorf("malformed metrics: %w", err)
	}
	var names [][2]string
	for _, c := range r.Calls {
		names = append(names, [2]string{c.Collective, c.Algorithm})
	}
	for _, d := range r.Devices {
		names = append(names, [2]string{d.Name})
	}
	seen := map[[2]string]bool{}
	for _, n := range names {
		if seen[n] || len(n[0]) > maxName || len(n[1]) > maxName {
			return nil, fmt.Errorf("malformed metrics: the names %.40q are repeated or too long", n)
		}
		seen[n] = true
	}
	return r, nil
}
