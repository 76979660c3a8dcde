package job

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gompirun/gompi/internal/call"
	"github.com/gompirun/gompi/internal/fault"
)

// Notices reach a rank whatever it is doing, on connections of their own that goroutines
// serve. Each is answered with a byte once it has been acted on.
type noticeKind uint8

const (
	// probe says that its sender has waited long in collective number, with this signature.
	probe noticeKind = iota + 1
	// broke carries the fault that broke a group.
	broke
	// recall asks that an exported allocation be unmapped, or all of them for number 0.
	recall
)

type noticeHead struct {
	Kind    noticeKind
	Context uint32
	Number  uint64
	Size    uint16 // of the body
}

type notice struct {
	noticeHead
	body []byte
}

// control is the state of a rank's notices.
type control struct {
	lines    sync.Map     // rank to *line
	groups   sync.Map     // context to *Group
	urgent   atomic.Int32 // notices on their way that Close waits for
	exported atomic.Bool
}

// line is the connection that carries notices to one peer.
type line struct {
	mu      sync.Mutex
	conn    net.Conn
	probing atomic.Bool
}

func (j *Job) line(peer int) *line {
	l, ok := j.control.lines.Load(peer)
	if !ok {
		l, _ = j.control.lines.LoadOrStore(peer, new(line))
	}
	return l.(*line)
}

// tell returns once a peer has acted on n, or is gone, or this rank closes. No caller
// needs to know which.
func (j *Job) tell(peer int, n notice) {
	l := j.line(peer)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == nil {
		c, err := j.dial(j.ctx, peer, forControl)
		if err != nil {
			return
		}
		l.conn = c
		context.AfterFunc(j.ctx, func() { c.Close() })
	}
	n.Size = uint16(len(n.body))
	head, _ := binary.Append(nil, binary.LittleEndian, n.noticeHead) // it has a fixed size
	if _, err := l.conn.Write(append(head, n.body...)); err == nil {
		_, _ = l.conn.Read(make([]byte, 1))
	}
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
		if peer == j.Identity.Rank || !j.spawn(func() { j.tell(peer, n); finish() }) {
			finish()
		}
	}
	finish()
	return done
}

// probe tells a peer of a long wait, unless the last such notice is still on its way.
func (j *Job) probe(peer int, n notice) {
	if l := j.line(peer); !l.probing.Swap(true) {
		j.spawn(func() {
			j.tell(peer, n)
			l.probing.Store(false)
		})
	}
}

func readNotice(r io.Reader) (n notice, err error) {
	if err := binary.Read(r, binary.LittleEndian, &n.noticeHead); err != nil {
		return n, err
	}
	if n.Size > fault.MaxSize {
		return n, io.ErrShortBuffer
	}
	n.body = make([]byte, n.Size)
	_, err = io.ReadFull(r, n.body)
	return n, err
}

// obey acts on a peer's notices until it hangs up.
func (j *Job) obey(peer int, c net.Conn) {
	defer context.AfterFunc(j.ctx, func() { c.Close() })()
	for {
		n, err := readNotice(c)
		if err != nil {
			return
		}
		found, _ := j.control.groups.Load(n.Context)
		switch g, _ := found.(*Group); {
		case n.Kind == recall && n.Number == 0:
			j.Imports.DropOwner(peer)
		case n.Kind == recall:
			j.Imports.Drop(peer, n.Number)
		case n.Kind == broke && g != nil:
			_ = g.record(fault.Decode(n.body)) // the next call or poll finds it
		case n.Kind == probe && g != nil && len(n.body) == call.SignatureSize:
			g.probed(peer, n.Number, call.Signature(n.body))
		}
		if _, err := c.Write([]byte{0}); err != nil {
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
