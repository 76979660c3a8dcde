package job

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/backoff"
	"github.com/gompirun/gompi/internal/sys/limits"
)

// peerInfo is what a rank tells all others at start-up. As JSON it has at most 4 KiB. The names and
// the types of its fields never change, so that ranks of any two builds can compare their protocols.
type peerInfo struct {
	Location
	Local    netip.AddrPort   // for connections from its machine
	Addrs    []netip.AddrPort `json:",omitempty"` // for those from other machines, if the job has any
	Segment  string           // where it hands out shared memory, if it can
	Cores    []byte           // a bit for each core that it may run on
	Quotas   []limits.Quota   `json:",omitempty"` // the CPU quotas of its cgroups
	Process  process          `json:",omitzero"`
	Salt     string           `json:",omitempty"` // rank 0's contribution to the secret
	Unknown  []uint32         `json:",omitempty"` // checksums of the names of its unknown variables
	Collects bool             `json:",omitempty"` // it is rank 0, and takes the reports of a trace

	// All ranks must agree on these.
	Protocol             string
	Transport, Algorithm string
	Heartbeat            time.Duration
	TLS                  bool   `json:",omitempty"`
	LinkOptions          string `json:",omitempty"`
}

// maxQuotas bounds the quotas in a peerInfo.
const maxQuotas = 8

func (j *Job) newPeerInfo() peerInfo {
	var cores big.Int
	for _, core := range backoff.Cores() {
		cores.SetBit(&cores, core, 1)
	}
	cfg, quotas := j.Config, limits.OwnCgroups().Quotas()
	p := peerInfo{
		Location: j.platform.Location(), Cores: cores.Bytes(), Quotas: quotas[:min(len(quotas), maxQuotas)],
		Process: ownProcess(), Transport: cfg.Transport, Algorithm: cfg.Algorithm, Heartbeat: cfg.Heartbeat, TLS: cfg.TLS,
	}
	for _, provider := range cfg.providers() {
		p.LinkOptions += provider.Traits().SharedOptions
	}
	if j.Topology.Rank == 0 {
		p.Salt = rand.Text()
	}
	return p
}

// check refuses addresses that this rank should not dial.
func (p peerInfo) check() error {
	switch {
	case len(p.Addrs) > netauth.MaxAddrs:
		return fmt.Errorf("%d addresses: the limit is %d", len(p.Addrs), netauth.MaxAddrs)
	case slices.ContainsFunc(p.Addrs, func(a netip.AddrPort) bool { return a.Port() == 0 }):
		return errors.New("an address has no port")
	case p.Segment != "" && p.Segment[0] != '@':
		return errors.New("the address of its shared memory is not abstract")
	}
	return nil
}

// exchange gives every rank's record to every rank.
func exchange[T any](ctx context.Context, session *launcher.Session, mine T) ([]T, error) {
	encoded, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	records, err := session.Allgather(ctx, encoded)
	if err != nil {
		return nil, startError(session.AddMissingRankHint(err))
	}
	return decodeRecords[T](records)
}

// decodeRecords decodes the records of all ranks, and checks them if their type has a check method.
func decodeRecords[T any](records [][]byte) ([]T, error) {
	all := make([]T, len(records))
	for rank, record := range records {
		err := json.Unmarshal(record, &all[rank])
		if checked, ok := any(&all[rank]).(interface{ check() error }); ok && err == nil {
			err = checked.check()
		}
		if err != nil {
			return nil, fmt.Errorf("start-up record of rank %d: %w", rank, err)
		}
	}
	return all, nil
}

func startError(err error) error {
	if left, ok := errors.AsType[*bootstrap.LeftError](err); ok {
		return fault.Lost(left.Rank, left.Rank, "left before start-up was complete")
	}
	return limits.Explain(err)
}

type setting struct{ name, value string }

// sharedSettings returns the settings that must be the same on all ranks.
func (p peerInfo) sharedSettings() [5]setting {
	return [...]setting{
		{settings.Transport.Variable(), p.Transport},
		{settings.Algorithm.Variable(), p.Algorithm},
		{settings.Heartbeat.Variable(), p.Heartbeat.String()},
		{settings.TLS.Variable(), strconv.FormatBool(p.TLS)},
		{"the options of Config.Links", p.LinkOptions},
	}
}

// checkAgreement compares each rank's protocol and shared settings with those of rank 0.
func checkAgreement(peers []peerInfo) error {
	first := peers[0].sharedSettings()
	for rank, p := range peers {
		if p.Protocol != peers[0].Protocol {
			return protocolError(rank, p, peers[0])
		}
		for i, s := range p.sharedSettings() {
			if s != first[i] {
				return fmt.Errorf("ranks disagree on %s: rank %d has %q, rank 0 has %q", s.name, rank, s.value, first[i].value)
			}
		}
	}
	return nil
}

func placeOnMachine(peers []peerInfo, rank int) (place machinePlace) {
	for other, p := range peers {
		if other == rank {
			place.index = place.count
		}
		if p.Kernel == peers[rank].Kernel {
			place.count++
		}
	}
	return place
}

// crowded reports whether a kernel runs more ranks than they have cores between them, or some of them
// share a CPU quota of fewer cores than they are.
func crowded(peers []peerInfo, kernel string) bool {
	var cores, some big.Int
	ranks, sharing := 0, map[string]int{}
	for _, p := range peers {
		if p.Kernel != kernel {
			continue
		}
		cores.Or(&cores, some.SetBytes(p.Cores))
		ranks++
		for _, quota := range p.Quotas {
			sharing[quota.Cgroup]++
			if sharing[quota.Cgroup] > quota.Cores {
				return true
			}
		}
	}
	for core := range cores.BitLen() {
		ranks -= int(cores.Bit(core))
	}
	return ranks > 0
}
