package netauth

import (
	"errors"
	"net"
	"sync"
)

// A multiListener combines several listening sockets into one net.Listener.
type multiListener struct {
	sockets  []net.Listener
	accepted chan acceptResult
	closed   chan struct{}
	closing  sync.Once
	running  sync.WaitGroup
}

type acceptResult struct {
	conn net.Conn
	err  error
}

func newMultiListener(sockets []net.Listener) *multiListener {
	m := &multiListener{sockets: sockets, accepted: make(chan acceptResult), closed: make(chan struct{})}
	for _, s := range sockets {
		m.running.Go(func() {
			for {
				c, err := s.Accept()
				select {
				case m.accepted <- acceptResult{c, err}:
				case <-m.closed:
					if err == nil {
						c.Close()
					}
					return
				}
			}
		})
	}
	return m
}

func (m *multiListener) Addr() net.Addr { return m.sockets[0].Addr() }

func (m *multiListener) Accept() (net.Conn, error) {
	select {
	case a := <-m.accepted:
		return a.conn, a.err
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *multiListener) Close() (err error) {
	m.closing.Do(func() {
		close(m.closed)
		for _, s := range m.sockets {
			err = errors.Join(err, s.Close())
		}
		m.running.Wait()
	})
	return err
}
