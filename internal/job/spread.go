package job

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/netauth"
)

// Where no launcher of ours ends the job, a rank that aborts calls the others, and sends
// each the status to exit with as one byte.
const (
	abortBatch = 256 // connections at a time
	abortWait  = 2 * time.Second
)

// tellAbort reports whether every other rank has ended or had left. It connects to a whole
// batch before it tells any, or some would fail first over the loss of those told before.
func (j *Job) tellAbort(code int) bool {
	var silent atomic.Bool
	for first := 0; first < len(j.cards); first += abortBatch {
		ctx, cancel := context.WithTimeout(context.Background(), abortWait)
		var dialling, ending sync.WaitGroup
		last := min(first+abortBatch, len(j.cards))
		dialling.Add(last - first)
		for peer := first; peer < last; peer++ {
			if peer == j.Identity.Rank {
				dialling.Done()
				continue
			}
			ending.Go(func() {
				c, err := j.dial(ctx, peer, forAbort)
				dialling.Done()
				if err == nil {
					defer c.Close()
					dialling.Wait()
					err = sendStatus(c, bootstrap.ExitStatus(code))
				}
				if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() || errors.Is(err, netauth.ErrSilent) {
					silent.Store(true)
				}
			})
		}
		ending.Wait()
		cancel()
	}
	return !silent.Load()
}

// sendStatus returns once the peer has exited, or with a timeout.
func sendStatus(c net.Conn, status int) error {
	_ = c.SetDeadline(time.Now().Add(abortWait)) // a connection that has failed says so below
	_, err := c.Write([]byte{byte(status)})
	if err == nil {
		_, err = c.Read(make([]byte, 1))
	}
	return err
}

// obeyAbort ends this process. Close waits for it, so that the status is the aborting rank's.
func (j *Job) obeyAbort(c net.Conn) {
	_ = c.SetDeadline(time.Now().Add(2 * abortWait)) // as above
	var status [1]byte
	if _, err := io.ReadFull(c, status[:]); err == nil {
		os.Exit(bootstrap.ExitStatus(int(status[0])))
	}
}
