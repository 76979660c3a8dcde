package job

import (
	"context"
	"net"

	"github.com/gompirun/gompi/internal/auth"
	"github.com/gompirun/gompi/internal/transport/tcp"
)

// network is where other ranks reach this one.
type network struct {
	listener net.Listener
}

func (n *network) stopListening() error {
	if n.listener == nil {
		return nil
	}
	return n.listener.Close()
}

// The purposes of a connection.
const (
	forData uint8 = iota + 1
	forControl
	forSegment
)

func (j *Job) hello(peer int, purpose uint8) auth.Hello {
	return auth.Hello{From: int32(j.Identity.Rank), To: int32(peer), Purpose: purpose}
}

func (j *Job) dial(ctx context.Context, peer int, purpose uint8) (net.Conn, error) {
	return tcp.Dial(ctx, j.cards[peer].Addr, j.Identity.Secret, j.hello(peer, purpose))
}

func (j *Job) accept(c net.Conn, h auth.Hello) {
	peer := int(h.From)
	started := peer >= 0 && peer < j.Identity.Size && j.spawn(func() {
		defer c.Close()
		j.serve(peer, h.Purpose, c)
	})
	if !started {
		c.Close()
	}
}
