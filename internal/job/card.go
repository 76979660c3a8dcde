package job

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// card is what a rank tells all others at start-up. As JSON it has at most 4 KiB.
type card struct {
	Local   netip.AddrPort   // for links from its machine
	Addrs   []netip.AddrPort `json:",omitempty"` // for those from others, if the job has any
	Segment string           // where it hands out shared memory, if it can
	Name    string           // its host name, for messages
	Machine string           // equal for ranks that compete for cores, and share a loopback
	Host    string           // equal for ranks that try to be neighbours
	Cores   []byte           // a bit for each that it may run on
	Salt    string           `json:",omitempty"` // rank 0's share in the secret

	Transport, Algorithm string
	Heartbeat            time.Duration
	TLS                  bool `json:",omitempty"`
}

func newCard(cfg Config) card {
	name, _ := os.Hostname() // ranks without a name count as one host
	machine := cmp.Or(shmem.Locality(), name) + cfg.Machine
	var cores big.Int
	for _, core := range backoff.Cores() {
		cores.SetBit(&cores, core, 1)
	}
	c := card{
		Name: name, Machine: machine, Host: machine + " " + cfg.Host, Cores: cores.Bytes(),
		Transport: cfg.Transport, Algorithm: cfg.Algorithm, Heartbeat: cfg.Heartbeat, TLS: cfg.TLS,
	}
	if cfg.Identity.Rank == 0 {
		c.Salt = rand.Text()
	}
	return c
}

// check refuses a card that would have this rank dial what it should not.
func (c card) check() error {
	switch {
	case len(c.Addrs) > netauth.MaxAddrs:
		return fmt.Errorf("%d addresses: the limit is %d", len(c.Addrs), netauth.MaxAddrs)
	case slices.ContainsFunc(c.Addrs, func(a netip.AddrPort) bool { return a.Port() == 0 }):
		return errors.New("an address has no port")
	case c.Segment != "" && c.Segment[0] != '@':
		return errors.New("the address of its shared memory is not abstract")
	}
	return nil
}

// exchange gives every rank's record to every rank.
func exchange[T any](ctx context.Context, hub *launcher.Session, mine T) ([]T, error) {
	encoded, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	records, err := hub.Allgather(ctx, encoded)
	if err != nil {
		return nil, startError(hub.Explain(err))
	}
	return decodeRecords[T](records)
}

// decodeRecords also checks records whose type has a check method.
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
		return fault.Lost(left.Rank, "left before start-up was complete")
	}
	return err
}

// jobWide returns the settings that all ranks must share, each after its variable.
func (c card) jobWide() [4][2]string {
	return [...][2]string{
		{settings.Transport.Variable(), c.Transport},
		{settings.Algorithm.Variable(), c.Algorithm},
		{settings.Heartbeat.Variable(), c.Heartbeat.String()},
		{settings.TLS.Variable(), strconv.FormatBool(c.TLS)},
	}
}

// checkAgreement compares the settings that hold for the whole job.
func checkAgreement(cards []card) error {
	first := cards[0].jobWide()
	for rank, c := range cards {
		for i, s := range c.jobWide() {
			if s != first[i] {
				return fmt.Errorf("ranks disagree on %s: rank %d has %q, rank 0 has %q", s[0], rank, s[1], first[i][1])
			}
		}
	}
	return nil
}

// crowded reports whether a machine has more ranks than they have cores between them.
func crowded(cards []card, machine string) bool {
	var cores, some big.Int
	ranks := 0
	for _, c := range cards {
		if c.Machine == machine {
			cores.Or(&cores, some.SetBytes(c.Cores))
			ranks++
		}
	}
	for core := range cores.BitLen() {
		ranks -= int(cores.Bit(core))
	}
	return ranks > 0
}
