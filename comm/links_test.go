package comm_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/transport"
	"github.com/gompirun/gompi/transport/shm"
	"github.com/gompirun/gompi/transport/tcp"
)

func TestLinksChoosesTheTransport(t *testing.T) {
	needLinux(t)
	sockets, rings := tcp.New(tcp.Options{SendBuffer: 64 << 10}), shm.New(shm.Options{RingSize: 16 << 10})
	t.Setenv("GOMPI_TRANSPORT", "shm")
	ranktest.Run(t, 2, comm.Config{Links: sockets}, sumsBy("tcp"))
	ranktest.Run(t, 2, comm.Config{Transport: "auto", Links: sockets}, sumsBy("shm"))
	t.Setenv("GOMPI_TRANSPORT", "tcp")
	ranktest.Run(t, 2, comm.Config{Links: rings}, sumsBy("shm"))

	twoHosts := ranktest.Job{Ranks: 3, Config: comm.Config{Links: rings}, Adjust: func(rank int, r *ranktest.Rank) { r.Host = fmt.Sprint(rank / 2) }}
	wantError(t, twoHosts.Errors(t, nothing)[0], "not all on one")
	twoHosts.Config.Transport = "auto"
	twoHosts.Run(t, sumsBy("tcp"))
}

// Rank 1 reads nothing until rank 0 has looked, so the send can only have completed into the ring.
func TestTheOptionsOfLinksTakeEffect(t *testing.T) {
	needLinux(t)
	for ringSize, fits := range map[int]bool{16 << 10: false, 1 << 20: true} {
		looked := make(chan struct{})
		ranktest.Run(t, 2, comm.Config{Links: shm.New(shm.Options{RingSize: ringSize})}, func(ctx context.Context, c *comm.Comm) error {
			x := accel.Host(make([]byte, 100<<10))
			if c.Rank() == 1 {
				<-looked
				return errorOf(comm.Recv(ctx, c, x, 0, 0))
			}
			r, err := comm.StartSend(c, x, 1, 0)
			done, _ := r.Test()
			close(looked)
			if err != nil || done != fits {
				return fmt.Errorf("with rings of %d bytes, the send is done: %t, with the error %w", ringSize, done, err)
			}
			return r.Wait(ctx)
		})
	}
}

func TestBadLinksAreExplained(t *testing.T) {
	for want, cfg := range map[string]comm.Config{
		`Config.Transport is "shm", but Config.Links is the transport tcp`: {Transport: "shm", Links: tcp.New(tcp.Options{})},
		"Config.Links is not a transport from":                             {Links: new(transport.Transport)},
		"shm.Options.RingSize is 1000: want a power of two":                {Links: shm.New(shm.Options{RingSize: 1000})},
		"tcp.Options has SendBuffer -1":                                    {Links: tcp.New(tcp.Options{SendBuffer: -1})},
		"tcp.Options.Sockets is 33":                                        {Links: tcp.New(tcp.Options{Sockets: 33})},
	} {
		_, err := comm.Init(t.Context(), cfg)
		wantError(t, err, want)
	}
	t.Setenv("GOMPI_TCP_SOCKETS", "many")
	_, err := comm.Init(t.Context(), comm.Config{})
	wantError(t, err, `GOMPI_TCP_SOCKETS is "many": want auto or a number from 1 to 32`)
}

func TestRanksMustAgreeOnTheRingSize(t *testing.T) {
	j := ranktest.Job{Ranks: 2, Adjust: func(rank int, r *ranktest.Rank) { r.Links = shm.New(shm.Options{RingSize: 16 << 10 << rank}) }}
	for _, err := range j.Errors(t, nothing) {
		wantError(t, err, "Config.Links", `rank 1 has "RingSize 32768", rank 0 has "RingSize 16384"`)
	}
}

func TestRanksWithDifferentChunkSizesFailInInit(t *testing.T) {
	namesBoth := regexp.MustCompile(`rank 2 on \S* has protocol ([0-9a-f]{16}), rank 0 on \S* has protocol ([0-9a-f]{16})`)
	j := ranktest.Job{Ranks: 3, Adjust: func(rank int, r *ranktest.Rank) { r.Slab = 4096 << (rank / 2) }}
	for rank, err := range j.Errors(t, nothing) {
		if found := namesBoth.FindStringSubmatch(fmt.Sprint(err)); found == nil || found[1] == found[2] {
			t.Errorf("rank %d got the error %v", rank, err)
		}
	}
}

// refusesMemory is a transport that cannot be opened on shared memory.
type refusesMemory struct{ link.Provider }

func (p refusesMemory) Open(r link.Resources) (link.Transport, error) {
	if r.Memory != nil {
		return nil, errors.New("no doorbell")
	}
	return p.Provider.Open(r)
}

func TestARankWhoseRingsFailUsesTCP(t *testing.T) {
	needLinux(t)
	var failing link.Provider = refusesMemory{*opaque.Unwrap(shm.New(shm.Options{}))}
	for unlucky := range 2 {
		j := ranktest.Job{Ranks: 3, Config: comm.Config{Transport: "auto"}, Adjust: func(rank int, r *ranktest.Rank) {
			if rank == unlucky {
				r.Links, r.Logger = opaque.Wrap[transport.Transport](&failing), slog.New(slog.DiscardHandler)
			}
		}}
		j.Run(t, sumsBy("tcp"))
		j.Config.Transport = "shm"
		wantError(t, j.Errors(t, nothing)[2], fmt.Sprintf("rank %d has no shared memory: no doorbell", unlucky))
	}
}
