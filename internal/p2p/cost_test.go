package p2p

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/p2p/match"
	"github.com/gompirun/gompi/internal/sys/list"
)

func ascending(n int) []int64 {
	tags := make([]int64, n)
	for i := range tags {
		tags[i] = int64(i)
	}
	return tags
}

func shuffled(n int) []int64 {
	tags := ascending(n)
	rand.New(rand.NewPCG(1, 1)).Shuffle(n, func(a, b int) { tags[a], tags[b] = tags[b], tags[a] })
	return tags
}

func descending(n int) []int64 {
	tags := ascending(n)
	slices.Reverse(tags)
	return tags
}

// sendAll sends short messages. Most of them find no credit, and use the rendezvous.
func (j *job) sendAll(tags []int64) (all []*Request) {
	for _, tag := range tags {
		all = append(all, j.send(tag, source(8)))
	}
	return all
}

func (j *job) recvAll(peer int, tags []int64) (all []*Request) {
	for _, tag := range tags {
		all = append(all, recv(j.in, peer, tag, space(8)))
	}
	return all
}

// A step is a pass or a call on a link.
func TestTheStepsForEachMessageDoNotGrowWithTheirNumber(t *testing.T) {
	const stepsPerMessage = 6
	for name, pattern := range map[string]func(j *job, n int){
		"receives first, tags reversed": func(j *job, n int) {
			j.finish(nil, append(j.recvAll(0, ascending(n)), j.sendAll(descending(n))...)...)
		},
		"sends first, tags shuffled": func(j *job, n int) {
			sends := j.sendAll(ascending(n))
			j.settle()
			j.finish(nil, append(j.recvAll(0, shuffled(n)), sends...)...)
		},
		"any peer, tags shuffled": func(j *job, n int) {
			j.finish(nil, append(j.recvAll(match.AnyPeer, shuffled(n)), j.sendAll(ascending(n))...)...)
		},
		"cancelled": func(j *job, n int) {
			sends := j.sendAll(ascending(n))
			for _, i := range shuffled(n) {
				j.from.Cancel(sends[i])
			}
			j.settle()
			j.finish(ErrCancelled, sends[n/2:]...)
		},
		"closed": func(j *job, n int) {
			sends, recvs := j.sendAll(ascending(n)), j.recvAll(1, ascending(n))
			j.settle()
			j.in.Close()
			j.finish(fault.ErrClosed, recvs...)
			j.finish(ErrPeerClosed, sends[n/2:]...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, n := range []int{1000, 10_000} {
				var s spy
				j := newJob(t, options{size: largeJob, capacity: 4 << 20, wrap: s.wrap})
				resume := j.pauseProgressGoroutines()
				pattern(j, n)
				if steps := s.calls.Load() + j.from.Counts().Polls + j.to.Counts().Polls; steps > int64(stepsPerMessage*n) {
					t.Errorf("%d messages took %d steps", n, steps)
				}
				resume()
				j.checkReleased()
			}
		})
	}
}

// cutLinks breaks the lists that hold some values, so that a scan of any of them would panic. It returns a
// function that mends them.
func cutLinks[T, L any](values []*T, links func(*T) *L) (mend func()) {
	saved := make([]L, len(values))
	for i, v := range values {
		saved[i], *links(v) = *links(v), *new(L)
	}
	return func() {
		for i, v := range values {
			*links(v) = saved[i]
		}
	}
}

// Work in memory is not counted as steps. Instead, all requests and messages are made unreachable except
// those that are used, and their neighbours in the queues.
func TestNoOperationScansWhatIsOutstanding(t *testing.T) {
	const n, used = 3000, 1500
	j := newJob(t, options{size: largeJob})
	recvs, sends := j.recvAll(0, ascending(n)), make([]*Request, n)
	for i := range sends {
		sends[i] = j.send(int64(n+i), source(leastCredit))
	}
	j.settle()
	_, _, err := j.in.Peek(match.Key{}) // the first search builds the index
	check(t, err)
	messages := locked(j.to, func() []*message { return slices.Collect(j.in.unexpected.All) })
	for _, from := range []int{1, used + 10} {
		to := from + used - 12
		defer cutLinks(recvs[from:to], func(r *Request) *match.Receive[Request] { return &r.posted })()
		defer cutLinks(slices.Concat(recvs[from:to], sends[from:to]), func(r *Request) *list.Link[Request] { return &r.live })()
		defer cutLinks(messages[from:to], func(m *message) *match.Message[message] { return &m.place })()
	}

	j.finish(nil, j.send(used, source(8)), recvs[used])
	j.finish(nil, j.recv(n+used, space(8)), sends[used])
	if !j.cancel(j.to, recvs[used+1]) || !j.cancel(j.from, sends[used+1]) {
		t.Error("a request was not undone")
	}
	if _, found, _ := j.in.Peek(match.Key{Tag: n + used + 2}); !found {
		t.Error("Peek has not found its message")
	}
	if awaited, _ := j.in.Survey(nil); len(awaited) != 1 {
		t.Errorf("Survey returns %v", awaited)
	}
	j.checkUsable()
	j.useContext(1)
	j.checkUsable()
	j.out.Close()
	j.in.Close()
}

func TestAPassReadsOnlyTheLinksThatAreNeeded(t *testing.T) {
	const ranks = 16
	var s spy
	j := newJob(t, options{ranks: ranks, wrap: s.wrap})
	for rank := range ranks {
		j.to.Link(rank)
	}
	j.settle()
	for _, c := range []struct {
		peer  int
		reads int64
	}{{0, 1}, {match.AnyPeer, 2}} {
		j.recvAll(c.peer, ascending(100))
		const passes = 2 * ranks
		before := s.calls.Load()
		for range passes {
			j.to.Progress()
		}
		if calls := s.calls.Load() - before; calls > passes*c.reads {
			t.Errorf("with receives for peer %d, %d passes made %d calls on links", c.peer, passes, calls)
		}
	}
}
