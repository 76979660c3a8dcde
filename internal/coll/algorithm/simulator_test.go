package algorithm

import (
	"slices"

	"github.com/gompirun/gompi/internal/coll/schedule"
)

// simulate returns the picoseconds until the last rank has finished, for a collective whose
// blocks have n bytes. Once the pipeline has been filled twice, it takes further slabs to go on at the same rate,
// and leaves out the messages that only synchronise.
func simulate(w *world, m *Machine, p schedule.Pipeline, n int64) int64 {
	if !w.SrcCut && !w.DstCut {
		blocks := int64(w.schedules[0].Blocks[schedule.In])
		n = (n + blocks - 1) / blocks
	}
	filled := int64(p.Slab * p.Lanes * len(slices.MaxFunc(w.Hosts, func(a, b []int) int { return len(a) - len(b) })))
	if n <= 2*filled {
		return simulateSlabs(w, m, p, n, true)
	}
	once, twice := simulateSlabs(w, m, p, filled, false), simulateSlabs(w, m, p, 2*filled, false)
	return twice + int64(float64(twice-once)*float64(n-2*filled)/float64(filled))
}

// A resource serves one thing at a time. Its value is when it is next free.
type resource int64

func (r *resource) take(from, duration int64) (start, end int64) {
	start = max(from, int64(*r))
	*r = resource(start + duration)
	return start, start + duration
}

// simulator follows each message through its sender, both hosts' ports and its receiver,
// where it may have to queue. No send waits for its receive. Where a schedule is that of several ranks, each of
// them copies every slab to the board and from it.
type simulator struct {
	*world
	Network
	pipeline           schedule.Pipeline
	hostOf             []int      // by rank; the schedules may be for another placement
	runs               [][]run    // by the schedules' host, and by slab
	senders, receivers []resource // by rank; a sender also folds and copies
	out, in            []resource // by host
	events             events
	count, end         int64 // the events so far, and when the latest rank has finished
}

// run is the state of one slab on one of the schedules' hosts.
type run struct {
	host, slab, rank int
	n                int64
	synchronises     bool
	round, missing   int
	arrived          map[int]int // transfers that have arrived minus receives that are posted, by peer
	packed           int64       // bytes of the round's receives that need unpacking
}

func simulateSlabs(w *world, m *Machine, p schedule.Pipeline, n int64, synchronises bool) int64 {
	hosts, slab := len(m.hosts.Hosts), int64(p.Slab)
	s := &simulator{
		world: w, Network: m.Network, pipeline: p, hostOf: m.hosts.HostOf, runs: make([][]run, len(w.Hosts)),
		senders: make([]resource, w.Size()), receivers: make([]resource, w.Size()), out: make([]resource, hosts), in: make([]resource, hosts),
	}
	for host, ranks := range w.Hosts {
		for i := 0; i == 0 || int64(i)*slab < n; i++ {
			s.runs[host] = append(s.runs[host], run{
				host: host, slab: i, rank: w.Carrier(host, i), n: min(slab, n-int64(i)*slab),
				synchronises: synchronises && i == 0, arrived: map[int]int{},
			})
		}
		for i := range min(len(ranks)*p.Lanes, len(s.runs[host])) {
			s.start(&s.runs[host][i], 0)
		}
	}
	for len(s.events) > 0 {
		e := s.events.pop()
		e.do(e.time)
	}
	for host, runs := range s.runs {
		if runs[len(runs)-1].round < len(w.schedules[host].Rounds) {
			panic(errDeadlock)
		}
	}
	return s.end
}

// boardStep has all ranks of a host copy their blocks of an area, and returns when the last has done so.
func (s *simulator) boardStep(r *run, area schedule.Area, now int64) (end int64) {
	ranks, near := s.Hosts[r.host], s.IntraNode
	if len(ranks) == 1 {
		return now
	}
	for _, rank := range ranks {
		_, copied := s.senders[rank].take(now, int64(s.schedules[r.host].Blocks[area])*r.n*near.Byte)
		end = max(end, copied)
	}
	return end + near.Latency + int64(len(ranks))*near.Message + int64(s.schedules[r.host].Len(area))*trackTime
}

func (s *simulator) start(r *run, now int64) {
	s.at(s.boardStep(r, schedule.In, now), func(now int64) { s.begin(r, now) })
}

func (s *simulator) finish(r *run, now int64) {
	end := s.boardStep(r, schedule.Out, now)
	s.end = max(s.end, end)
	if next := r.slab + len(s.Hosts[r.host])*s.pipeline.Lanes; next < len(s.runs[r.host]) {
		s.at(end, func(now int64) { s.start(&s.runs[r.host][next], now) })
	}
}

// cut returns how many messages a transfer is, and how many of its bytes are packed.
func (r *run) cut(t schedule.Transfer) (messages, packed int64) {
	switch blocks := int64(len(t.Refs)); {
	case blocks == 0 && !r.synchronises:
		return 0, 0
	case blocks < 2:
		return 1, 0
	case r.n >= schedule.UnpackedFrom:
		return blocks, 0
	default:
		return 1, blocks * r.n
	}
}

func (s *simulator) begin(r *run, now int64) {
	rounds := s.schedules[r.host].Rounds
	if r.round == len(rounds) {
		s.finish(r, now)
		return
	}
	round := rounds[r.round]
	r.missing, r.packed = 1, 0
	for _, t := range round.Recvs {
		if messages, packed := r.cut(t); messages > 0 {
			r.packed += packed
			r.arrived[t.Peer]--
			r.missing += when(r.arrived[t.Peer] < 0, 1)
		}
	}
	for _, t := range round.Sends {
		if messages, packed := r.cut(t); messages > 0 {
			r.missing++
			s.senders[r.rank].take(now, packed*s.Fold)
			s.send(r, &s.runs[t.Peer][r.slab], messages, int64(len(t.Refs))*r.n, now)
		}
	}
	s.complete(r, now)
}

func when(condition bool, n int) int {
	if condition {
		return n
	}
	return 0
}

func (s *simulator) send(from, to *run, messages, bytes, now int64) {
	here, there := s.hostOf[from.rank], s.hostOf[to.rank]
	sent := func(now int64) { s.complete(from, now) }
	if here == there {
		busy := messages*s.IntraNode.Message + bytes*s.IntraNode.Byte
		start, end := s.senders[from.rank].take(now, busy)
		s.at(end, sent)
		s.at(start+s.IntraNode.Latency, func(now int64) { s.receive(from, to, now, busy) })
		return
	}
	busy := messages * s.InterNode.Message
	posting, _ := s.senders[from.rank].take(now, busy)
	s.at(posting+s.InterNode.Message, func(now int64) {
		start, end := s.out[here].take(now, bytes*s.InterNode.Byte)
		s.at(end, sent)
		s.at(start+s.InterNode.Latency, func(now int64) {
			_, end := s.in[there].take(now, bytes*s.InterNode.Byte)
			s.at(end, func(now int64) { s.receive(from, to, now-busy, busy) })
		})
	})
}

// receive keeps the receiver busy with a transfer. That delays the transfer only if the receiver
// is busy with others too.
func (s *simulator) receive(from, to *run, since, busy int64) {
	_, end := s.receivers[to.rank].take(since, busy)
	s.at(end, func(now int64) {
		to.arrived[from.host]++
		if to.arrived[from.host] <= 0 {
			s.complete(to, now)
		}
	})
}

// complete completes one transfer of a round. After the last, it runs the folds and
// starts the next round.
func (s *simulator) complete(r *run, now int64) {
	r.missing--
	if r.missing > 0 {
		return
	}
	bytes := r.packed
	for _, f := range s.schedules[r.host].Rounds[r.round].Folds {
		bytes += int64(len(f.Srcs)) * r.n
	}
	r.round++
	if bytes > 0 {
		_, now = s.senders[r.rank].take(now, bytes*s.Fold)
	}
	s.at(now, func(now int64) { s.begin(r, now) })
}

func (s *simulator) at(time int64, do func(now int64)) {
	s.count++
	s.events.push(event{time, s.count, do})
}

type event struct {
	time, number int64
	do           func(now int64)
}

func (e event) before(other event) bool {
	return e.time < other.time || e.time == other.time && e.number < other.number
}

// events is a binary heap with the earliest event first. With container/heap, the calls
// through its interface took half of the simulator's time.
type events []event

func (h *events) push(e event) {
	*h = append(*h, e)
	all, i := *h, len(*h)-1
	for ; i > 0 && e.before(all[(i-1)/2]); i = (i - 1) / 2 {
		all[i] = all[(i-1)/2]
	}
	all[i] = e
}

func (h *events) pop() event {
	all, n := *h, len(*h)-1
	first, last, i := all[0], all[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && all[child+1].before(all[child]) {
			child++
		}
		if last.before(all[child]) {
			break
		}
		all[i], i = all[child], child
	}
	all[i], *h = last, all[:n]
	return first
}
