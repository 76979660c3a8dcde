package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"os"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/pace"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/transport/shm"
)

// card is what a rank tells all others at start-up.
type card struct {
	Addr    string // for links
	Segment string // where it hands out shared memory, if it can
	Machine string // equal for ranks that compete for cores
	Host    string // equal for ranks that try to be neighbours
	Cores   []byte // a bit for each that it may run on

	Transport, Algorithm string
	Heartbeat            time.Duration
}

func newCard(cfg Config, addr string) card {
	machine := shm.Locality()
	if machine == "" {
		machine, _ = os.Hostname() // ranks without a name count as one host
	}
	var cores big.Int
	for _, core := range pace.Cores() {
		cores.SetBit(&cores, core, 1)
	}
	return card{
		Addr: addr, Machine: machine, Host: machine + " " + cfg.Host, Cores: cores.Bytes(),
		Transport: cfg.Transport, Algorithm: cfg.Algorithm, Heartbeat: cfg.Heartbeat,
	}
}

// exchange gives every rank's record to every rank.
func exchange[T any](ctx context.Context, hub *bootstrap.Client, mine T) ([]T, error) {
	encoded, err := json.Marshal(mine)
	if err != nil {
		return nil, err
	}
	records, err := hub.Allgather(ctx, encoded)
	if err != nil {
		return nil, startError(err)
	}
	all := make([]T, len(records))
	for rank, record := range records {
		if err := json.Unmarshal(record, &all[rank]); err != nil {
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

// checkAgreement compares the settings that hold for the whole job.
func checkAgreement(cards []card) error {
	const differ = "ranks disagree on %s: rank %d has %q, rank 0 has %q"
	for rank, c := range cards {
		if c.Transport != cards[0].Transport {
			return fmt.Errorf(differ, settings.Transport.Variable(), rank, c.Transport, cards[0].Transport)
		}
		if c.Algorithm != cards[0].Algorithm {
			return fmt.Errorf(differ, settings.Algorithm.Variable(), rank, c.Algorithm, cards[0].Algorithm)
		}
		if c.Heartbeat != cards[0].Heartbeat {
			return fmt.Errorf(differ, settings.Heartbeat.Variable(), rank, c.Heartbeat, cards[0].Heartbeat)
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
