package p2p

import "slices"

// delivery is what a rank knows of the fate of the messages that it has written to a peer.
type delivery struct {
	closedSent []sent   // of closed contexts, whose messages may not have arrived yet
	lost       []uint64 // the contexts that have had messages on a link that failed
	atRisk     []uint64 // those of them, not known to be broken, whose messages the peer had not acknowledged
	finSent    bool
}

// sent says where the last message of a context ends in the bytes that were written to a peer.
type sent struct {
	context uint64
	upTo    int64
}

// deliveredUpTo returns how many of the bytes written to the peer are sure to arrive.
func (p *peer) deliveredUpTo() int64 { return p.bytesOut - int64(p.link.Undelivered()) }

// noteClosed keeps track of the messages of a channel whose context is being closed unbroken.
func (p *peer) noteClosed(ch *channel) {
	if p.link == nil || !ch.used {
		return
	}
	p.closedSent = append(p.closedSent, sent{ch.context.id, ch.sentUpTo})
	delivered := p.deliveredUpTo()
	p.closedSent = slices.DeleteFunc(p.closedSent, func(s sent) bool { return s.upTo <= delivered })
}

// noteLosses records which contexts the end of the link may have cost messages.
func (p *peer) noteLosses() {
	delivered := p.deliveredUpTo()
	for ch := range p.channels.All {
		if ch.used && ch.context.err == nil {
			p.closedSent = append(p.closedSent, sent{ch.context.id, ch.sentUpTo})
		}
		ch.interrupted, ch.used = ch.interrupted || ch.used, false
	}
	for _, s := range p.closedSent {
		p.lost = append(p.lost, s.context)
		if s.upTo > delivered {
			p.atRisk = append(p.atRisk, s.context)
		}
	}
	p.closedSent, p.finSent = nil, false
}

// announceLosses tells the peer, at the start of a new link, which contexts it must not trust.
func (p *peer) announceLosses() {
	p.dropLinkControls()
	for _, context := range p.lost {
		p.push(control{kind: contextLost, context: context})
	}
	if p.generation > 0 && len(p.lost) == 0 {
		p.push(control{kind: creditReturn}) // it shows the peer that the link works
	}
}

// noteBroken says that the failure of a context has been reported, so that Flush need not.
func (p *peer) noteBroken(context uint64) {
	p.atRisk = slices.DeleteFunc(p.atRisk, func(c uint64) bool { return c == context })
}

// undelivered reports whether a message of a context that was not broken is not sure to reach a peer that
// is still there. All contexts have been closed.
func (p *peer) undelivered() bool {
	if p.state != Present {
		return false
	}
	if len(p.atRisk) > 0 || p.link == nil {
		return len(p.atRisk) > 0
	}
	delivered := p.deliveredUpTo()
	return slices.ContainsFunc(p.closedSent, func(s sent) bool { return s.upTo > delivered })
}
