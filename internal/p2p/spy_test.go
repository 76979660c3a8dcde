package p2p

import (
	"sync/atomic"

	"github.com/gompirun/gompi/internal/p2p/link"
	"github.com/gompirun/gompi/internal/p2p/link/linktest"
)

// spy is a fabric that counts the calls on the links of generation 0, for all ranks together.
type spy struct {
	*linktest.Fabric
	calls  atomic.Int64          // of Read and Write
	frames [fin + 1]atomic.Int64 // by kind; right only while the links take every frame whole
}

func (s *spy) wrap(f *linktest.Fabric) link.Provider {
	s.Fabric = f
	return s
}

func (s *spy) Open(r link.Resources) (link.Transport, error) {
	t, err := s.Fabric.Open(r)
	return spyTransport{t, s}, err
}

type spyTransport struct {
	link.Transport
	spy *spy
}

func (t spyTransport) Connect(peer int, g link.Generation) (link.Link, error) {
	l, err := t.Transport.Connect(peer, g)
	if l == nil {
		return nil, err
	}
	return spyLink{l, t.spy}, nil
}

type spyLink struct {
	link.Link
	spy *spy
}

func (l spyLink) Read(first, second []byte) (int, error) {
	l.spy.calls.Add(1)
	return l.Link.Read(first, second)
}

func (l spyLink) Write(head, body []byte) (int, error) {
	l.spy.calls.Add(1)
	var h header
	for rest := head; len(rest) > 0; {
		n, err := h.decode(rest, new(loan))
		if n == 0 || err != nil || h.kind > fin {
			break
		}
		l.spy.frames[h.kind].Add(1)
		rest = rest[n:]
	}
	return l.Link.Write(head, body)
}
