package bootstrap

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/wire"
)

// ackTimeout bounds the wait for the hub to acknowledge a notification.
const ackTimeout = 500 * time.Millisecond

// LeftError reports a rank that exited or disconnected while others needed it.
type LeftError struct{ Rank int }

func (e *LeftError) Error() string {
	return fmt.Sprintf("rank %d left the job before start-up was complete", e.Rank)
}

// Client is a rank's connection to the hub.
type Client struct {
	size   int
	rank   int
	dialer Dialer
	secret netauth.Secret
	relay  *relay   // nil unless other ranks fetch from this one
	conn   net.Conn // nil in a process started alone

	replies chan message  // the reply to the request in flight
	acks    chan message  // the reply to the notification in flight
	ended   chan struct{} // closed when receive has returned
	endErr  error         // the error of receive; set before ended is closed

	roundMu  sync.Mutex
	round    int   // how many rounds have begun
	roundErr error // a failed round fails all later ones

	notifyMu sync.Mutex

	metricsWanted bool
	answerer      atomic.Pointer[func(Topic) []byte]
	answering     [topics]atomic.Bool
}

// receive dispatches the hub's messages until the connection ends.
func (c *Client) receive() error {
	r, allowed := bufio.NewReader(c.conn), fromHub(c.size)
	for {
		m, err := wire.Read(r, allowed)
		if err != nil {
			return err
		}
		switch {
		case m.Kind == kindQuery:
			if err := c.handleQuery(Topic(m.Body[0])); err != nil {
				return err
			}
		case m.Kind == kindAck || m.Kind == kindMissingSoFar:
			trySend(c.acks, m)
		case !trySend(c.replies, m):
			return fmt.Errorf("%w: an answer without a question", wire.ErrMalformed)
		}
	}
}

// request sends m and returns the body of the answer. The write cannot block:
// the socket never holds more than one small request.
func (c *Client) request(ctx context.Context, m message, want kind) ([]byte, error) {
	if err := ctx.Err(); errors.Is(err, context.Canceled) {
		return nil, err
	}
	if _, err := c.conn.Write(m.Encode()); err != nil {
		return nil, c.connectionError(err)
	}
	reply, err := c.await(ctx)
	if errors.Is(err, context.DeadlineExceeded) && m.Kind == kindRecord {
		reply, err = c.reportTimeout(ctx)
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Kind == want:
		return reply.Body, nil
	case reply.Kind == kindFetch && m.Kind == kindRecord:
		return c.fetch(ctx, string(reply.Body))
	case reply.Kind == kindRefusal:
		return nil, errors.New(string(reply.Body))
	case reply.Kind == kindMissing:
		return nil, missingError(reply.Body, c.size)
	case reply.Kind == kindLeft && numberIn(reply) >= 0 && numberIn(reply) < c.size:
		return nil, &LeftError{numberIn(reply)}
	}
	return nil, fmt.Errorf("%w: unexpected answer of kind %d", wire.ErrMalformed, reply.Kind)
}

func (c *Client) await(ctx context.Context) (message, error) {
	select {
	case reply := <-c.replies:
		return reply, nil
	case <-ctx.Done():
		return message{}, ctx.Err()
	case <-c.ended:
		if len(c.replies) == 0 {
			return message{}, c.connectionError(c.endErr)
		}
		return <-c.replies, nil
	}
}

// connectionError returns the error to report when the connection to the hub has ended with err.
func (c *Client) connectionError(err error) error {
	switch {
	case !c.dialer.HubInRank0:
		return fmt.Errorf("lost the launcher: %w", err)
	case errors.Is(err, wire.ErrMalformed):
		return err
	}
	return &LeftError{0}
}

// Allgather gives every rank's record, of at most 4 KiB each, to every rank.
// It returns a *LeftError if a rank leaves before the round is complete, and
// a *MissingError if the deadline of any rank's context passes first. After a
// failed or cancelled round only Abort, Blame and Close still work.
func (c *Client) Allgather(ctx context.Context, mine []byte) ([][]byte, error) {
	if len(mine) > maxRecord {
		return nil, fmt.Errorf("start-up record of %d bytes: the limit is %d", len(mine), maxRecord)
	}
	if c.conn == nil {
		return [][]byte{append([]byte{}, mine...)}, nil
	}
	c.roundMu.Lock()
	defer c.roundMu.Unlock()
	if c.roundErr != nil {
		return nil, c.roundErr
	}
	var records [][]byte
	c.round++
	body, err := c.request(ctx, newMessage(kindRecord, mine), kindRecords)
	if err == nil {
		c.relay.publish(c.round, body)
		records, err = unpackRecords(body, c.size)
	}
	c.roundErr = err
	return records, err
}

// Abort asks the launcher to end the job with ExitStatus(code), and waits briefly for the
// acknowledgement. The caller then exits.
func (c *Client) Abort(code int) { c.notify(numberMessage(kindAbort, code)) }

// Blame tells the launcher that this rank is about to fail because it has lost the given rank, so
// that the launcher can name the real cause. It waits briefly for the acknowledgement, and ignores
// errors. Only a rank's first call counts, and it has no effect unless this rank does fail.
func (c *Client) Blame(rank int) {
	if rank >= 0 && rank < c.size {
		c.notify(numberMessage(kindPeerLost, rank))
	}
}

// notify sends a notification: a message that the hub answers at once, even during a round. It
// returns the answer, or the zero message if none comes within ackTimeout.
func (c *Client) notify(m message) (answer message) {
	if c.conn == nil {
		return answer
	}
	c.notifyMu.Lock()
	defer c.notifyMu.Unlock()
	select {
	case <-c.acks: // discard the late answer to an earlier notification
	default:
	}
	if _, err := c.conn.Write(m.Encode()); err != nil {
		return answer
	}
	select {
	case answer = <-c.acks:
	case <-c.ended:
	case <-time.After(ackTimeout):
	}
	return answer
}

// Close disconnects from the hub, which fails any round in progress. It may be called again.
func (c *Client) Close() error {
	if c.conn == nil {
		return nil
	}
	c.relay.close()
	err := c.conn.Close()
	<-c.ended
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}
