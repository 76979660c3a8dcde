package job

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// redialEvery spaces the attempts to reach a rank that is not known to be gone.
const redialEvery = 100 * time.Millisecond

// control carries notices, which reach a rank whatever it is doing: they have connections
// of their own, which goroutines serve.
type control struct {
	lines    sync.Map     // lineKey to *line
	urgent   atomic.Int32 // notices on their way that Close waits for
	exported atomic.Bool

	// Readings of backoff.Now: when silence was last asked for, and since when without a gap.
	lastAwake, awakeSince atomic.Int64
}

// Recalls have a line of their own, since obeying one may wait for a device.
type lineKey struct {
	peer    int
	recalls bool
}

// line is a connection that carries notices to one peer.
type line struct {
	mu   sync.Mutex
	conn net.Conn
	drop func() bool

	asked atomic.Int64 // when the notice went that has no answer yet, or 0
}

func (j *Job) line(key lineKey) *line {
	l, ok := j.control.lines.Load(key)
	if !ok {
		l, _ = j.control.lines.LoadOrStore(key, new(line))
	}
	return l.(*line)
}

// gone reports whether an error from dialling shows that the peer's port is its no more.
func gone(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, netauth.ErrWrongSecret)
}

// ask returns a peer's answer to n. It keeps trying until the peer is gone or this rank
// closes, and then the answer is absent.
func (j *Job) ask(peer int, n notice) notice {
	if peer == j.Identity.Rank {
		return j.answer(peer, n)
	}
	l := j.line(lineKey{peer, n.Kind == recall})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.asked.Store(int64(backoff.Now()))
	defer l.asked.Store(0)
	for tries := 0; j.ctx.Err() == nil && (!j.neighbour(peer) || j.Alive(peer)); tries++ {
		answer, err := j.try(l, peer, n)
		if err == nil {
			return answer
		}
		if gone(err) {
			break
		}
		if tries > 0 {
			select {
			case <-j.ctx.Done():
			case <-time.After(redialEvery):
			}
		}
	}
	return notice{noticeHead: noticeHead{Kind: absent}}
}

func (j *Job) try(l *line, peer int, n notice) (answer notice, err error) {
	if l.conn == nil {
		c, err := j.dial(j.ctx, peer, forControl)
		if err != nil {
			return answer, err
		}
		l.conn, l.drop = c, context.AfterFunc(j.ctx, func() { c.Close() })
	}
	if err = n.write(l.conn); err == nil {
		answer, err = readNotice(l.conn)
	}
	if err != nil {
		l.drop()
		l.conn.Close()
		l.conn = nil
	}
	return answer, err
}

// askAside is ask on a goroutine.
func (j *Job) askAside(peer int, n notice) <-chan notice {
	answer := make(chan notice, 1)
	if !j.spawn(func() { answer <- j.ask(peer, n) }) {
		answer <- notice{noticeHead: noticeHead{Kind: absent}}
	}
	return answer
}

// silent reports whether a rank on another host has left a notice unanswered for longer
// than the heartbeat. Time in which this process did not look, and may have been stopped
// itself, does not count.
func (j *Job) silent(peer int) bool {
	c, now := &j.control, backoff.Now()
	if now-time.Duration(c.lastAwake.Swap(int64(now))) > min(j.Heartbeat/2, time.Second) {
		c.awakeSince.Store(int64(now))
	}
	if j.cards[peer].Host == j.cards[j.Identity.Rank].Host {
		return false
	}
	asked := j.line(lineKey{peer: peer}).asked.Load()
	return asked != 0 && now-time.Duration(max(asked, c.awakeSince.Load())) > j.Heartbeat
}

// tellAll tells the other ranks among these, and returns a channel that is closed when
// that is over.
func (j *Job) tellAll(ranks []int, n notice) <-chan struct{} {
	var left atomic.Int32
	left.Store(1)
	done := make(chan struct{})
	j.control.urgent.Add(1)
	finish := func() {
		if left.Add(-1) == 0 {
			j.control.urgent.Add(-1)
			close(done)
		}
	}
	for _, peer := range ranks {
		left.Add(1)
		if peer == j.Identity.Rank || !j.spawn(func() { j.ask(peer, n); finish() }) {
			finish()
		}
	}
	finish()
	return done
}

// obey answers a peer's notices until it hangs up.
func (j *Job) obey(peer int, c net.Conn) {
	defer context.AfterFunc(j.ctx, func() { c.Close() })()
	for {
		n, err := readNotice(c)
		if err != nil || j.answer(peer, n).write(c) != nil {
			return
		}
	}
}

// Exporting notes that neighbours may map this rank's device memory from now on.
func (j *Job) Exporting() {
	if !j.control.exported.Load() {
		j.control.exported.Store(true)
	}
}

// Recall returns once no neighbour has an allocation of this rank mapped.
func (j *Job) Recall(id uint64) {
	<-j.tellAll(j.neighbours, notice{noticeHead: noticeHead{Kind: recall, Number: id}})
}

// farewell recalls all device memory, and gives notices time to arrive.
func (j *Job) farewell() {
	if j.control.exported.Load() {
		j.tellAll(j.neighbours, notice{noticeHead: noticeHead{Kind: recall}})
	}
	for deadline := time.Now().Add(closeWait); j.control.urgent.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(200 * time.Microsecond)
	}
}
