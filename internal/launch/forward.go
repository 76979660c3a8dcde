package launch

import (
	"encoding/binary"
	"io"
	"slices"
	"time"

	"github.com/gompirun/gompi/internal/launch/mux"
	"github.com/gompirun/gompi/internal/netauth"
)

const (
	// maxPiece is more than a stream ever writes at once.
	maxPiece    = 2 * maxLine
	acceptRetry = 10 * time.Millisecond
)

// copyAndClose copies until either side ends, and then closes dst. Whoever reads dst finds out
// in their own way if that was too early.
func copyAndClose(dst io.WriteCloser, src io.Reader) {
	_, _ = io.Copy(dst, src)
	dst.Close()
}

func splice(a, b io.ReadWriteCloser) {
	go copyAndClose(a, b)
	copyAndClose(b, a)
}

// proxyHub gives ranks the hub at an address on this host's loopback. The relay is
// blind: the handshake is between rank and hub.
func proxyHub(session *mux.Session) (addr string, err error) {
	l, err := netauth.Listen()
	if err != nil {
		return "", err
	}
	go func() {
		for {
			if conn, err := l.Accept(); err == nil {
				go splice(conn, session.Open(streamHub.label(0)))
			} else {
				time.Sleep(acceptRetry) // descriptors have run out, until the hub drops strangers
			}
		}
	}()
	return l.Addr().String(), nil
}

// forwardedOutput is a destination on another host. Each write travels after its 32-bit
// length, so that it is one write there too. If the session fails, the agent sees to that.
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

// receiveOutput is the other end of a relayedOutput.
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
