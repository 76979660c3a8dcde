package job

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/wire"
)

// Under a launcher other than gompirun, a rank that aborts connects to all others, and sends each one
// message. Its body is the status to exit with.
type abortKind uint8

const exitWithStatus abortKind = 1

func abortLimits(k abortKind) (least, greatest int, ok bool) { return 1, 1, k == exitWithStatus }

const (
	abortBatch = 256 // connections at a time
	abortWait  = 2 * time.Second
)

// Abort ends this process and all other ranks of the job.
func (j *Job) Abort(code int) {
	j.session.Abort(code)
	os.Exit(bootstrap.ExitStatus(code))
}

// sendAbort tells the other ranks to exit, and reports whether all of them have done so or had left
// before. It connects to a whole batch before it tells any rank. Otherwise some would first notice
// the loss of those that were told earlier, and fail with another status.
func (n *network) sendAbort(code int) bool {
	var timedOut atomic.Bool
	for first := 0; first < len(n.peers); first += abortBatch {
		ctx, cancel := context.WithTimeout(context.Background(), abortWait)
		var dialling, exiting sync.WaitGroup
		end := min(first+abortBatch, len(n.peers))
		dialling.Add(end - first)
		for peer := first; peer < end; peer++ {
			if peer == n.rank {
				dialling.Done()
				continue
			}
			exiting.Go(func() {
				c, err := n.dial(ctx, peer, forAbort)
				dialling.Done()
				if err == nil {
					defer c.Close()
					dialling.Wait()
					err = sendStatus(c, bootstrap.ExitStatus(code))
				}
				if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() || errors.Is(err, netauth.ErrTimeout) {
					timedOut.Store(true)
				}
			})
		}
		exiting.Wait()
		cancel()
	}
	return !timedOut.Load()
}

// sendStatus returns once the peer has exited, or with a timeout.
func sendStatus(c net.Conn, status int) error {
	_ = c.SetDeadline(time.Now().Add(abortWait)) // if the connection has failed, so does the write
	_, err := c.Write(wire.Message[abortKind]{Kind: exitWithStatus, Body: []byte{byte(status)}}.Encode())
	if err == nil {
		_, err = c.Read(make([]byte, 1))
	}
	return err
}

// receiveAbort ends this process. Close waits for it, so that the status is the aborting rank's.
func receiveAbort(c net.Conn) {
	_ = c.SetDeadline(time.Now().Add(2 * abortWait)) // if the connection has failed, so does the read
	if m, err := wire.Read(c, abortLimits); err == nil {
		os.Exit(bootstrap.ExitStatus(int(m.Body[0])))
	}
}
