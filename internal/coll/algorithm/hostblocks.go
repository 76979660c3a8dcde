package algorithm

import "github.com/gompirun/gompi/internal/coll/schedule"

// sourcesOf names the one block of the source of each of this host's ranks.
func sourcesOf(b *schedule.Builder) (refs []schedule.Ref) {
	for _, rank := range b.Ranks() {
		refs = append(refs, b.InOf(rank, 0))
	}
	return refs
}

// resultsFrom names the blocks of an allgather's result that come from a host.
func resultsFrom(b *schedule.Builder, host int) (refs []schedule.Ref) {
	for _, rank := range b.Hosts[host] {
		refs = append(refs, b.Out(rank))
	}
	return refs
}

// copyOwnSources completes an allgather with the blocks of this host.
func copyOwnSources(b *schedule.Builder) {
	for _, rank := range b.Ranks() {
		b.Copy(b.Out(rank), b.InOf(rank, 0))
	}
}

// hierarchicalAllgather sends the blocks of a host once to every other.
//
// Cost: one round of h-1 messages on h hosts.
func hierarchicalAllgather(b *schedule.Builder) {
	mine := sourcesOf(b)
	for to, from := range eachPeer(b) {
		b.Send(to, mine...)
		b.Recv(from, resultsFrom(b, from)...)
	}
	copyOwnSources(b)
}

// hierarchicalAlltoall sends all the blocks that go from one host to another as one transfer. On a host of several
// ranks, it needs Out to be other memory than In.
//
// Cost: one round of h-1 messages on h hosts.
func hierarchicalAlltoall(b *schedule.Builder) {
	var copies [][2]schedule.Ref
	for to, from := range eachPeer(b) {
		var send, recv []schedule.Ref
		for _, sender := range b.Ranks() {
			for _, receiver := range b.Hosts[to] {
				send = append(send, b.InOf(sender, receiver))
			}
		}
		for _, sender := range b.Hosts[from] {
			for _, receiver := range b.Ranks() {
				dst := b.OutOf(receiver, sender)
				if b.InPlace && len(b.Ranks()) == 1 {
					copies = append(copies, [2]schedule.Ref{dst, b.Temp(dst)})
					dst = copies[len(copies)-1][1]
				}
				recv = append(recv, dst)
			}
		}
		b.Send(to, send...)
		b.Recv(from, recv...)
	}
	for _, sender := range b.Ranks() {
		for _, receiver := range b.Ranks() {
			b.Copy(b.OutOf(receiver, sender), b.InOf(sender, receiver))
		}
	}
	for _, c := range copies {
		b.Copy(c[0], c[1])
	}
}
