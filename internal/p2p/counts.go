package p2p

import "slices"

// Traffic counts the links of one transport, and the bytes that they have carried. Those include what
// neighbours have copied from each other's shared memory.
type Traffic struct {
	Transport             string
	Links, Sent, Received int64
}

// Traffic returns the counts so far, for each transport. After Close there are no links,
// and the bytes stay.
func (e *Endpoint) Traffic() []Traffic {
	e.lock()
	defer e.mu.Unlock()
	all := make([]Traffic, len(e.transports))
	for i, t := range e.transports {
		all[i].Transport = t.Name
	}
	for _, p := range e.known {
		t := &all[slices.Index(e.transports, p.transport)]
		t.Sent += p.bytesOut + p.bytesLent
		t.Received += p.bytesIn + p.bytesBorrowed
		if p.link != nil {
			t.Links++
		}
	}
	return all
}

// Counts says which paths an endpoint has taken.
type Counts struct {
	Requests   int64 // sends, receives and probes that did not take the fast path
	Rendezvous int64 // sends that began with an RTS
	Polls      int64 // passes over the links
	Wakes      int64 // parked goroutines that were woken because a request was done
	Borrowed   int64 // bytes that were copied straight from a neighbour's shared memory
	Produced   int64 // messages that a send has written in the memory of their link
	Consumed   int64 // messages that a receive has read there, or in the memory of their senders
	Bypassed   int64 // bytes that were received with stores that bypass the cache
	Exchanges  int64 // steps that both read from a long body and wrote
	Parked     int   // goroutines in Park now
	Leases     int   // that are open now
}

// Counts returns the counts so far.
func (e *Endpoint) Counts() Counts {
	e.lock()
	defer e.mu.Unlock()
	c := e.counts
	c.Parked, c.Leases = e.background.parked, e.leasesMade-len(e.freeLeases)
	for _, p := range e.known {
		c.Borrowed += p.bytesBorrowed
	}
	return c
}
