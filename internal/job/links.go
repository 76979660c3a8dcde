package job

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/shmem"
	"github.com/gompirun/gompi/internal/transport/tcp"
)

// Either of two ranks may dial their link. The one that is dialled answers with a byte,
// and only then may frames follow. If both dial at once, the lower rank's call wins.
const (
	linkRefused byte = iota
	linkTaken

	redialWait = 2 * time.Millisecond
	maxRetries = 2
)

type linkState uint8

const (
	unlinked linkState = iota
	dialling
	linked
)

// links holds how far the link to each peer has got.
type links struct {
	mu    sync.Mutex
	state map[int]linkState
}

// advance moves a peer's state on to next if it is at most limit, and reports whether it was.
func (l *links) advance(peer int, limit, next linkState) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state[peer] > limit {
		return false
	}
	if l.state == nil {
		l.state = map[int]linkState{}
	}
	l.state[peer] = next
	return true
}

// dialer makes the links of a job's endpoint.
type dialer struct{ *Job }

func (j dialer) Connect(peer int) (match.Link, error) {
	switch {
	case peer == j.Identity.Rank:
		return shmem.NewLoop(j.Bell()), nil
	case j.neighbour(peer):
		pipe, err := j.Segment.Pipe(j.seat(peer))
		if err != nil {
			return nil, err
		}
		return pipe, nil
	}
	j.connect(peer)
	return nil, nil
}

func (j dialer) Called() bool { return j.Segment != nil && j.Segment.Knocked() }

func (j dialer) Callers(peers []int) []int {
	j.Segment.Knockers(func(seat int) { peers = append(peers, j.local[seat]) })
	return peers
}

func (j dialer) Bell() *shmem.Bell {
	if j.Segment == nil {
		return &j.ownBell
	}
	return j.Segment.Bell(j.seat(j.Identity.Rank))
}

// connect gets the endpoint a socket to a peer, in the background.
func (j *Job) connect(peer int) {
	j.spawn(func() {
		for retries := maxRetries; j.links.advance(peer, dialling, dialling); {
			taken, err := j.call(peer)
			if err != nil && !taken && !gone(err) && !errors.Is(err, netauth.ErrSilent) && retries > 0 {
				retries, err = retries-1, nil // the peer drops a handshake in which this rank was stopped
			}
			// A peer that took this call has one link only, and it is this one.
			if err != nil && (taken || j.links.advance(peer, dialling, linked)) {
				j.Endpoint.Lose(peer, err)
			}
			if taken || err != nil {
				return
			}
			time.Sleep(redialWait) // its own call is on the way, unless it dies first
		}
	})
}

func (j *Job) call(peer int) (taken bool, err error) {
	c, err := j.dial(j.ctx, peer, forData)
	if err != nil {
		return false, err
	}
	defer c.Close()
	defer context.AfterFunc(j.ctx, func() { c.Close() })()
	var answer [1]byte
	if _, err := io.ReadFull(c, answer[:]); err != nil || answer[0] != linkTaken {
		return false, err
	}
	j.links.advance(peer, dialling, linked)
	link, err := tcp.Detach(c)
	if err == nil {
		j.Endpoint.Attach(peer, link)
	}
	return true, err
}

// offered answers a peer's call.
func (j *Job) offered(peer int, c net.Conn) {
	limit := dialling
	if peer > j.Identity.Rank {
		limit = unlinked
	}
	if !j.links.advance(peer, limit, linked) {
		_, _ = c.Write([]byte{linkRefused}) // a peer that is gone needs no answer
		return
	}
	_, err := c.Write([]byte{linkTaken})
	var link *tcp.Conn
	if err == nil {
		link, err = tcp.Detach(c)
	}
	if err != nil {
		j.Endpoint.Lose(peer, err)
		return
	}
	j.Endpoint.Attach(peer, link)
}
