package job

import (
	"context"
	"encoding/binary"
	"errors"
	"math/bits"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/job/control/overlay"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/limits"
	"github.com/gompirun/gompi/internal/wire"
)

// Under a launcher other than gompirun, an abort goes down the tree of package overlay, in two phases. First each
// rank is told the status, tells the rest of its span, and replies. Then the connections are closed from the root
// down, and each rank exits when its own is. Otherwise some would first notice the loss of those that were told
// earlier, and fail with another status.
type abortKind uint8

const (
	// exitWithStatus has the status (1 byte), and the number of ranks in the receiver's span (4).
	exitWithStatus abortKind = iota + 1
	// spanTold replies with a byte that is 1 if a rank of the span has not answered.
	spanTold
)

func abortRequestLimits(k abortKind) (least, greatest int, ok bool) { return 5, 5, k == exitWithStatus }
func abortReplyLimits(k abortKind) (least, greatest int, ok bool)   { return 1, 1, k == spanTold }

// abortWait is how long a rank has to answer.
const abortWait = 2 * time.Second

// Abort ends all ranks of the job, and does not return.
func (j *Job) Abort(code int) {
	if j.Tracer != nil {
		j.Tracer.Close() // before rank 0 hears of the abort
	}
	j.session.Abort(code)
	j.endTracingForAbort()
	j.platform.Exit(bootstrap.ExitStatus(code))
}

// aborter sends and receives the aborts of one rank.
type aborter struct {
	rank, size int
	wait       time.Duration
	dial       func(ctx context.Context, peer int) (net.Conn, error)
	exit       func(status int)
	prepare    func() // if not nil, it is called before any rank that this one knows of exits

	telling sync.RWMutex // held for reading while ranks are being told, and for writing in order to exit

	mu      sync.Mutex
	covered int        // the number of ranks from this one on that it sees to
	told    []net.Conn // to the ranks that wait for their turn to exit
}

func newAborter(n *network, size int) *aborter {
	dial := func(ctx context.Context, peer int) (net.Conn, error) { return n.dial(ctx, peer, forAbort) }
	return &aborter{rank: n.rank, size: size, wait: abortWait, dial: dial, exit: os.Exit}
}

// send makes the other ranks exit, and reports whether all of them have answered or had left before. The caller
// then ends the process, which no other rank's abort does meanwhile.
func (a *aborter) send(code int) bool {
	a.telling.RLock()
	a.cover(a.size)
	var parts []overlay.Span
	for _, part := range overlay.Parts(a.size - 1) {
		parts = append(parts, overlay.Span{First: part.First + 1, End: part.End + 1})
	}
	answered := a.tell(parts, byte(bootstrap.ExitStatus(code)))
	if a.prepare != nil {
		a.prepare()
	}
	a.release()
	return answered
}

// cover records that this rank sees to a number of ranks, and reports whether those are more than before. So aborts
// of many ranks at once do not multiply.
func (a *aborter) cover(ranks int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.covered
	a.covered = max(before, ranks)
	return ranks > before
}

// tell gives the status to the ranks of some spans, whose positions are distances from this rank. It reports whether
// all have answered or are gone.
func (a *aborter) tell(parts []overlay.Span, status byte) bool {
	var unanswered atomic.Bool
	overlay.Cover(parts, func(part overlay.Span) overlay.Outcome {
		answered, err := a.tellSpan(part, status)
		switch late, ok := errors.AsType[net.Error](err); {
		case ok && late.Timeout() || errors.Is(err, netauth.ErrTimeout):
			unanswered.Store(true)
			return overlay.Stuck
		case err != nil && !limits.Reached(err):
			return overlay.Gone
		case !answered:
			unanswered.Store(true)
		}
		return overlay.Done
	})
	return !unanswered.Load()
}

// tellSpan hands a span to its first rank, and returns its reply.
func (a *aborter) tellSpan(part overlay.Span, status byte) (answered bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), a.wait)
	defer cancel()
	c, err := a.dial(ctx, (a.rank+part.First)%a.size)
	if err != nil {
		return false, err
	}
	a.mu.Lock()
	a.told = append(a.told, c)
	a.mu.Unlock()
	_ = c.SetDeadline(a.deadlineFor(part.Len())) // if the connection has failed, so does the write
	body := binary.BigEndian.AppendUint32([]byte{status}, uint32(part.Len()))
	if _, err := c.Write(wire.Message[abortKind]{Kind: exitWithStatus, Body: body}.Encode()); err != nil {
		return false, err
	}
	reply, err := wire.Read(c, abortReplyLimits)
	return err == nil && reply.Body[0] == 0, err
}

// deadlineFor returns by when some ranks have been told, even if one on each level of their tree does not answer.
func (a *aborter) deadlineFor(ranks int) time.Time {
	return time.Now().Add(time.Duration(bits.Len(uint(ranks))) * a.wait)
}

// release lets the ranks exit that this one has told.
func (a *aborter) release() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.told {
		c.Close()
	}
}

// receive passes an abort on, and ends this process. Close waits for it, so that the status is the aborting rank's.
func (a *aborter) receive(c net.Conn) {
	_ = c.SetDeadline(time.Now().Add(2 * a.wait)) // if the connection has failed, so does the read
	m, err := wire.Read(c, abortRequestLimits)
	if err != nil {
		return
	}
	status, ranks := m.Body[0], int(min(binary.BigEndian.Uint32(m.Body[1:]), uint32(a.size)))
	reply := []byte{0}
	if a.cover(ranks) {
		a.telling.RLock()
		if !a.tell(overlay.Span{End: ranks}.Children(), status) {
			reply[0] = 1
		}
		a.telling.RUnlock()
	}
	if a.prepare != nil {
		a.prepare()
	}
	_ = c.SetDeadline(a.deadlineFor(a.size))
	if _, err := c.Write(wire.Message[abortKind]{Kind: spanTold, Body: reply}.Encode()); err == nil {
		_, _ = c.Read(make([]byte, 1)) // however it ends, it is this rank's turn
	}
	a.telling.Lock()
	defer a.telling.Unlock()
	a.release()
	a.exit(bootstrap.ExitStatus(int(status)))
}
