// Package controltest connects the control planes of ranks in one process, without a job or a network.
// Its methods may run concurrently.
package controltest

import (
	"context"
	"fmt"
	"net"
	"sync"
	"syscall"
)

// Network connects ranks by pipes in memory.
type Network struct {
	mu      sync.Mutex
	servers map[int]func(peer int, c net.Conn)
	blamed  map[int]int
	dialled map[[2]int]bool // by the rank that has dialled and the peer
	serving sync.WaitGroup
}

// NewNetwork returns a network on which no rank listens yet.
func NewNetwork() *Network {
	return &Network{servers: map[int]func(int, net.Conn){}, blamed: map[int]int{}, dialled: map[[2]int]bool{}}
}

// Listen has the connections to a rank passed to serve, which is its plane's Serve.
func (n *Network) Listen(rank int, serve func(peer int, c net.Conn)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.servers[rank] = serve
}

// StopListening has later connections to a rank refused, as those to a process that has exited are.
func (n *Network) StopListening(rank int) { n.Listen(rank, nil) }

// Wait returns once all connections have ended, which they do when the planes are closed.
func (n *Network) Wait() { n.serving.Wait() }

// Blamed returns the rank that a rank has last blamed, and whether it has blamed any.
func (n *Network) Blamed(by int) (rank int, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	rank, ok = n.blamed[by]
	return rank, ok
}

// MostPeers returns the most peers that any rank has dialled, and the most that have dialled any rank. Dials that
// were refused count too.
func (n *Network) MostPeers() (dialled, dialledBy int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	from, to := map[int]int{}, map[int]int{}
	for pair := range n.dialled {
		from[pair[0]]++
		to[pair[1]]++
		dialled, dialledBy = max(dialled, from[pair[0]]), max(dialledBy, to[pair[1]])
	}
	return dialled, dialledBy
}

// Rank is one rank's access to a network. It implements control.Job.
type Rank struct {
	Network *Network
	Rank    int
}

// DialControl connects to a peer.
func (r Rank) DialControl(_ context.Context, peer int) (net.Conn, error) {
	n := r.Network
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialled[[2]int{r.Rank, peer}] = true
	serve := n.servers[peer]
	if serve == nil {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	n.serving.Go(func() {
		defer far.Close()
		serve(r.Rank, far)
	})
	return near, nil
}

// HostName returns "host" and the rank's number.
func (r Rank) HostName(rank int) string { return fmt.Sprint("host", rank) }

// IsStopped reports false, as it would for a rank on another host.
func (Rank) IsStopped(int) bool { return false }

// Blame records that this rank blames another.
func (r Rank) Blame(rank int) {
	r.Network.mu.Lock()
	defer r.Network.mu.Unlock()
	r.Network.blamed[r.Rank] = rank
}
