// Package tcp is the transport between hosts. Two ranks that exchange messages get one socket, on
// which both have proved the job's secret. Where the network limits each flow, a rank opens more
// sockets for its large transfers: see [Options.Sockets].
//
// The interfaces, the ports and TLS are fields of comm.Config and not options of this package,
// because they also apply to start-up and to failure detection, whatever the transport.
package tcp

import (
	"embed"
	"fmt"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/settings"
	"github.com/gompirun/gompi/internal/sys/guard"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport"
)

// Options are the options of the transport. They may differ between ranks.
type Options struct {
	// SendBuffer and ReceiveBuffer are the sizes in bytes of each socket's buffers (SO_SNDBUF and
	// SO_RCVBUF), of up to 1 GiB. By default the system adjusts them to the connection. Linux
	// lowers a size that is over net.core.wmem_max or net.core.rmem_max to that limit.
	SendBuffer, ReceiveBuffer int

	// Sockets (GOMPI_TCP_SOCKETS) is the number of sockets, from 1 to 32, over which this rank spreads
	// what it sends to a peer, from its first large transfer on. With 1 it neither opens nor accepts
	// more than the one. By default, or if the variable is auto, it takes more only where it measures
	// that they are faster. It takes fewer if descriptors are short, and one on systems other than Linux.
	Sockets int
}

// New returns the transport. Options that are not valid are an error of comm.Init.
func New(options Options) *transport.Transport {
	var p link.Provider = provider(options)
	return opaque.Wrap[transport.Transport](&p)
}

const (
	maxBuffer = 1 << 30
	readAhead = 32 << 10
)

//go:embed *[^t].go connect.go socket.go
var source embed.FS

type provider Options

func (provider) Traits() link.Traits {
	return link.Traits{Name: settings.TCP, Source: source, ReadAhead: readAhead, DetectsClose: true}
}

func (p provider) Check() error {
	if min(p.SendBuffer, p.ReceiveBuffer) < 0 || max(p.SendBuffer, p.ReceiveBuffer) > maxBuffer {
		return fmt.Errorf("tcp.Options has SendBuffer %d and ReceiveBuffer %d: want sizes from 0 to %d", p.SendBuffer, p.ReceiveBuffer, maxBuffer)
	}
	_, err := settings.TCPSockets.Resolve(p.Sockets, maxStripes)
	return err
}

func (p provider) Open(r link.Resources) (link.Transport, error) {
	var err error
	if p.Sockets, err = settings.TCPSockets.Resolve(p.Sockets, maxStripes); err != nil {
		return nil, err
	}
	if !canStripe {
		p.Sockets = 1
	}
	t := &socketTransport{
		Resources: r, options: Options(p), dialling: guard.NewTasks(), handshakes: newHandshakes(),
		states: map[int]progress{}, links: map[linkID]*joins{},
	}
	r.Network.Listen(t.accept)
	return t, nil
}
