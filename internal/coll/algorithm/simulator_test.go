package algorithm

import "github.com/gompirun/gompi/internal/coll/schedule"

// simulate returns the picoseconds until the last rank has finished, for a collective whose
// blocks have n bytes. As in the costs, slabs follow one another.
func simulate(w *world, net Network, n int64) int64 {
	if !w.SrcCut && !w.DstCut {
		blocks := int64(w.schedules[0].Blocks[schedule.In])
		n = (n + blocks - 1) / blocks
	}
	slab := int64(schedule.Slab(w.Size()))
	time := simulateSlab(w, net, min(n, slab)) * max(n/slab, 1)
	if n > slab && n%slab > 0 {
		time += simulateSlab(w, net, n%slab)
	}
	return time
}

// A resource serves one thing at a time. Its value is when it is next free.
type resource int64

func (r *resource) take(from, duration int64) (start, end int64) {
	start = max(from, int64(*r))
	*r = resource(start + duration)
	return start, start + duration
}

// simulator follows each message through its sender, both hosts' ports and its receiver,
// where it may have to queue. No send waits for its receive.
type simulator struct {
	*world
	Network
	n       int64
	ranks   []simulated
	out, in []resource // by host
	events  events
}

type simulated struct {
	sender, receiver resource
	round, missing   int
	arrived          []int // messages that have arrived minus receives that are posted, by peer
	packed           int64 // bytes of the round's receives that need unpacking
	finished         int64
}

func simulateSlab(w *world, net Network, n int64) (end int64) {
	hosts := len(w.Hosts)
	s := &simulator{world: w, Network: net, n: n, ranks: make([]simulated, w.Size()), out: make([]resource, hosts), in: make([]resource, hosts)}
	for rank := range s.ranks {
		s.ranks[rank].arrived = make([]int, w.Size())
		s.at(0, func(now int64) { s.begin(rank, now) })
	}
	for len(s.events) > 0 {
		e := s.events.pop()
		e.do(e.time)
	}
	for rank, r := range s.ranks {
		if r.round < len(w.schedules[rank].Rounds) {
			panic(errDeadlock)
		}
		end = max(end, r.finished)
	}
	return end
}

func (s *simulator) packedBytes(t schedule.Transfer) int64 {
	return int64(when(len(t.Refs) > 1, len(t.Refs))) * s.n
}

func (s *simulator) begin(rank int, now int64) {
	r, rounds := &s.ranks[rank], s.schedules[rank].Rounds
	if r.round == len(rounds) {
		r.finished = now
		return
	}
	round := rounds[r.round]
	r.missing, r.packed = len(round.Sends)+1, 0
	for _, t := range round.Recvs {
		r.packed += s.packedBytes(t)
		r.arrived[t.Peer]--
		if r.arrived[t.Peer] < 0 {
			r.missing++
		}
	}
	for _, t := range round.Sends {
		r.sender.take(now, s.packedBytes(t)*s.Fold)
		s.send(rank, t.Peer, int64(len(t.Refs))*s.n, now)
	}
	s.complete(rank, now)
}

func (s *simulator) send(from, to int, bytes, now int64) {
	here, there := s.HostOf[from], s.HostOf[to]
	sent := func(now int64) { s.complete(from, now) }
	if here == there {
		busy := s.IntraNode.Message + bytes*s.IntraNode.Byte
		start, end := s.ranks[from].sender.take(now, busy)
		s.at(end, sent)
		s.at(start+s.IntraNode.Latency, func(now int64) { s.receive(from, to, now, busy) })
		return
	}
	_, posted := s.ranks[from].sender.take(now, s.InterNode.Message)
	s.at(posted, func(now int64) {
		start, end := s.out[here].take(now, bytes*s.InterNode.Byte)
		s.at(end, sent)
		s.at(start+s.InterNode.Latency, func(now int64) {
			_, end := s.in[there].take(now, bytes*s.InterNode.Byte)
			s.at(end, func(now int64) { s.receive(from, to, now-s.InterNode.Message, s.InterNode.Message) })
		})
	})
}

// receive keeps the receiver busy with a message. That delays the message only if the receiver
// is busy with others too.
func (s *simulator) receive(from, to int, since, busy int64) {
	r := &s.ranks[to]
	_, end := r.receiver.take(since, busy)
	s.at(end, func(now int64) {
		r.arrived[from]++
		if r.arrived[from] <= 0 {
			s.complete(to, now)
		}
	})
}

// complete completes one transfer of a rank's round. After the last, it runs the folds and
// starts the next round.
func (s *simulator) complete(rank int, now int64) {
	r := &s.ranks[rank]
	r.missing--
	if r.missing > 0 {
		return
	}
	bytes := r.packed
	for _, f := range s.schedules[rank].Rounds[r.round].Folds {
		bytes += int64(len(f.Srcs)) * s.n
	}
	r.round++
	s.at(now+bytes*s.Fold, func(now int64) { s.begin(rank, now) })
}

func (s *simulator) at(time int64, do func(now int64)) { s.events.push(event{time, do}) }

type event struct {
	time int64
	do   func(now int64)
}

// events is a binary heap with the earliest event first. With container/heap, the calls
// through its interface took half of the simulator's time.
type events []event

func (h *events) push(e event) {
	*h = append(*h, e)
	all, i := *h, len(*h)-1
	for ; i > 0 && e.time < all[(i-1)/2].time; i = (i - 1) / 2 {
		all[i] = all[(i-1)/2]
	}
	all[i] = e
}

func (h *events) pop() event {
	all, n := *h, len(*h)-1
	first, last, i := all[0], all[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && all[child+1].time < all[child].time {
			child++
		}
		if all[child].time >= last.time {
			break
		}
		all[i], i = all[child], child
	}
	all[i], *h = last, all[:n]
	return first
}
