package netauth

import (
	"errors"
	"net"
	"sync"
)

// merged accepts from several sockets as one.
type merged struct {
	sockets  []net.Listener
	accepted chan accepted
	closed   chan struct{}
	closing  sync.Once
	running  sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

func merge(sockets []net.Listener) *merged {
	m := &merged{sockets: sockets, accepted: make(chan accepted), closed: make(chan struct{})}
	for _, s := range sockets {
		m.running.Go(func() {
			for {
				c, err := s.Accept()
				select {
				case m.accepted <- accepted{c, err}:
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

func (m *merged) Addr() net.Addr { return m.sockets[0].Addr() }

func (m *merged) Accept() (net.Conn, error) {
	select {
	case a := <-m.accepted:
		return a.conn, a.err
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *merged) Close() (err error) {
	m.closing.Do(func() {
		close(m.closed)
		for _, s := range m.sockets {
			err = errors.Join(err, s.Close())
		}
		m.running.Wait()
	})
	return err
}
