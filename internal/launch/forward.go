package launch

import (
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/launch/mux"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/guard"
)

const (
	// maxPiece is more than a pipeCopier ever writes at once.
	maxPiece    = 2 * maxLine
	acceptRetry = 10 * time.Millisecond
	proxyDrain  = 5 * time.Second
)

// copyAndClose copies until either side ends, and then closes dst. It drops errors: the reader of
// dst sees the stream end early.
func copyAndClose(dst io.WriteCloser, src io.Reader) {
	_, _ = io.Copy(dst, src)
	dst.Close()
}

// splice copies in both directions, and closes each side when the other ends.
func splice(a, b io.ReadWriteCloser) {
	go copyAndClose(a, b)
	copyAndClose(b, a)
}

// A hubProxy listens on this host's loopback, and forwards each connection to the hub through the
// session. It only copies bytes: the rank and the hub authenticate each other.
type hubProxy struct {
	addr    string
	copying guard.Guard // has a reference for each connection
}

func newHubProxy(session *mux.Session) (*hubProxy, error) {
	l, err := netauth.Listen()
	if err != nil {
		return nil, err
	}
	p := &hubProxy{addr: l.Addr().String()}
	go func() {
		for {
			switch conn, err := l.Accept(); {
			case err != nil:
				time.Sleep(acceptRetry) // out of descriptors, until the hub drops unauthenticated clients
			case p.copying.Acquire():
				go func() {
					defer p.copying.Release()
					splice(conn, session.Open(streamHub.label(0)))
				}()
			default:
				conn.Close()
			}
		}
	}()
	return p, nil
}

// drain waits until all that the ranks have sent before they exited has been forwarded, or for proxyDrain.
func (p *hubProxy) drain() {
	p.copying.Close()
	drained := make(chan struct{})
	go func() {
		p.copying.Wait()
		close(drained)
	}()
	select {
	case <-drained:
	case <-time.After(proxyDrain):
	}
}

// A forwardedOutput sends one stream of a rank from an agent to the supervisor. Each write is
// preceded by its 32-bit length, so that the supervisor repeats it as one write and lines stay
// whole. Errors are ignored here, since the agent notices a failed session.
type forwardedOutput struct {
	stream *mux.Stream
	done   func()
}

func (r forwardedOutput) write(data []byte) {
	_, _ = r.stream.Write(binary.BigEndian.AppendUint32(nil, uint32(len(data))))
	_, _ = r.stream.Write(data)
}

func (r forwardedOutput) close() {
	r.stream.Close()
	r.done()
}

// receiveOutput reads what a forwardedOutput sends, and writes it to the destination. If the stream
// ends within a piece, the part that has arrived is still written.
func receiveOutput(to destination, from io.ReadCloser) {
	defer to.close()
	defer from.Close()
	var piece []byte
	for {
		var size uint32
		if binary.Read(from, binary.BigEndian, &size) != nil || size > maxPiece {
			return
		}
		piece = slices.Grow(piece[:0], int(size))[:size]
		if n, _ := io.ReadFull(from, piece); n > 0 {
			to.write(piece[:n])
		}
	}
}
