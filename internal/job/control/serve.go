package control

import (
	"net"

	"github.com/gompirun/gompi/internal/coll/call"
	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p"
	"github.com/gompirun/gompi/internal/sys/guard"
)

// Serve replies to a peer's requests until the connection ends or the plane is closed.
func (p *Plane) Serve(peer int, c net.Conn) {
	defer guard.CloseWhenDone(p.tasks.Context(), c)()
	for {
		request, err := readMessage(c)
		if err != nil || p.handle(peer, request).write(c) != nil {
			return
		}
	}
}

// handle acts on a peer's request, and returns the reply.
func (p *Plane) handle(peer int, m message) message {
	w, closed := p.watchdogOf(m.context)
	if m.kind == poke {
		p.cfg.Endpoint.DrainAll()
		if closed {
			p.cfg.Endpoint.SayClosed(peer, m.context)
		}
	}
	switch {
	case m.kind == recall && m.number == recallAll:
		p.cfg.Endpoint.Imports.DropOwner(peer)
	case m.kind == recall:
		if !p.cfg.Endpoint.Imports.Drop(peer, m.number) {
			return message{kind: ack, number: stillMapped}
		}
	case m.kind == statusQuery:
		return message{kind: ack, body: []byte("is " + p.Status())}
	case m.kind == historyQuery:
		return message{kind: ack, number: w.grantReport(m.number), body: p.History().Encode()}
	case m.kind == relayStart || m.kind == relayPoll:
		return p.handleRelay(peer, m)
	case m.kind == waitQuery:
		return message{kind: ack, body: p.blockage().encode()}
	case m.kind == deadlockFound:
		p.logDeadlock(string(m.body))
	case m.kind == leaving:
		p.cfg.Endpoint.SetPeerState(peer, p2p.Left)
	case m.kind == departureQuery && m.number < uint64(p.cfg.Topology.Size):
		return message{kind: ack, number: uint64(p.witnessed(int(m.number)))}
	case m.kind == shrinkStep:
		return p.handleShrink(m, closed)
	case closed:
		return message{kind: commClosed}
	case m.kind == memberDied:
		return p.handleDeath(w, m)
	case w == nil && m.kind == commBroken:
		p.recordEarlyFault(m.context, fault.Decode(m.body))
	case w != nil: // otherwise this rank may still create the communicator
		return w.handle(peer, m)
	}
	return message{kind: ack}
}

// handle acts on a request about an open communicator.
func (w *Watchdog) handle(peer int, m message) message {
	switch {
	case m.kind == commBroken && m.number == passOn:
		w.passOnFault(fault.Decode(m.body))
		return message{kind: ack, number: passOn}
	case m.kind == commBroken:
		w.notified.Store(true)
		w.comm.RecordFault(fault.Decode(m.body))
	case m.kind == reportStall:
		w.startStallReport(m.number, string(m.body))
		return message{kind: ack, number: passOn}
	case m.kind == awaitHistories:
		return message{kind: ack, number: claimOf(w.logHistoriesOnce(fault.Decode(m.body)))}
	case m.kind == historiesLogged:
		w.histories.logged.Store(m.number)
	case m.kind == progressQuery:
		return w.progressReply(m.number)
	case m.kind == presenceQuery:
		return w.presence.reply()
	case m.kind == poke:
		if cause := w.comm.Cause(); cause != nil {
			return message{kind: commBroken, body: cause.Encode()}
		}
		if len(m.body) == call.SignatureSize {
			w.notePing(peer, m.number, call.Signature(m.body))
		}
	}
	return message{kind: ack}
}
