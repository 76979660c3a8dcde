package algorithm

import (
	"errors"
	"slices"
	"testing"

	"github.com/gompirun/gompi/internal/coll"
	"github.com/gompirun/gompi/internal/coll/schedule"
)

// A mutation breaks step i of a round, and reports whether there is such a step.
type mutation func(s *schedule.Schedule, r *schedule.Round, i int) bool

func dropping[T any](steps func(*schedule.Round) *[]T) mutation {
	return func(_ *schedule.Schedule, r *schedule.Round, i int) bool {
		all := steps(r)
		if i >= len(*all) {
			return false
		}
		*all = slices.Delete(*all, i, i+1)
		return true
	}
}

func onSend(change func(*schedule.Transfer)) mutation {
	return func(_ *schedule.Schedule, r *schedule.Round, i int) bool {
		if i < len(r.Sends) {
			change(&r.Sends[i])
		}
		return i < len(r.Sends)
	}
}

// onResult changes only the folds that write to Out. The result may not depend on other folds.
func onResult(sources int, change func(*schedule.Fold)) mutation {
	return func(_ *schedule.Schedule, r *schedule.Round, i int) bool {
		if i >= len(r.Folds) || r.Folds[i].Dst.Area != schedule.Out || len(r.Folds[i].Srcs) < sources {
			return false
		}
		r.Folds[i].Srcs = slices.Clone(r.Folds[i].Srcs)
		change(&r.Folds[i])
		return true
	}
}

var mutations = map[string]mutation{
	"no send":        dropping(func(r *schedule.Round) *[]schedule.Transfer { return &r.Sends }),
	"no receive":     dropping(func(r *schedule.Round) *[]schedule.Transfer { return &r.Recvs }),
	"wrong peer":     onSend(func(t *schedule.Transfer) { t.Peer++ }),
	"extra block":    onSend(func(t *schedule.Transfer) { t.Refs = append(slices.Clone(t.Refs), schedule.Ref{}) }),
	"swapped":        onResult(2, func(f *schedule.Fold) { f.Srcs[0], f.Srcs[1] = f.Srcs[1], f.Srcs[0] }),
	"left out":       onResult(2, func(f *schedule.Fold) { f.Srcs = f.Srcs[1:] }),
	"counted twice":  onResult(1, func(f *schedule.Fold) { f.Srcs = append(f.Srcs, f.Srcs[0]) }),
	"wrong block":    onResult(1, func(f *schedule.Fold) { f.Dst.Index++ }),
	"source written": onResult(1, func(f *schedule.Fold) { f.Dst.Area = schedule.In }),
	"wrong width": func(s *schedule.Schedule, r *schedule.Round, i int) bool {
		if i >= len(r.Recvs) || len(r.Recvs[i].Refs) == 0 || r.Recvs[i].Refs[0].Area != schedule.Temp {
			return false
		}
		temp := &s.Temps[r.Recvs[i].Refs[0].Index]
		temp.Partial = !temp.Partial
		return true
	},
}

func TestMutatedSchedulesFail(t *testing.T) {
	place := schedule.Place([]int{0, 0, 1, 0, 2, 2, 1})
	for name, mutate := range mutations {
		mutants := 0
		for k, a := range eachAlgorithm {
			p := schedule.Problem{Placement: place, Kind: k, Root: when(isRooted(k), 2)}
			w := build(a, p)
			p.Placement = w.Placement
			for rank, original := range w.schedules {
				p.Rank = w.Hosts[rank][0]
				for round := range original.Rounds {
					for step := range p.Size() {
						s := schedule.Build(a.record, p)
						w.schedules[rank] = s
						if !mutate(s, &s.Rounds[round], step) {
							continue
						}
						mutants++
						if check(w) == nil {
							t.Errorf("%s: %v passes with %q at rank %d, round %d, step %d", a.Name, w, name, rank, round, step)
						}
					}
				}
				w.schedules[rank] = original
			}
		}
		if mutants == 0 {
			t.Errorf("%q applies nowhere", name)
		}
	}
}

// Each of these algorithms has one fault, which the checker must name.
func TestFaultyAlgorithmsFail(t *testing.T) {
	// gathered sends every rank's source to all other ranks, and then lets reduce fold them.
	gathered := func(reduce func(b *schedule.Builder, x []schedule.Ref)) func(*schedule.Builder) {
		return func(b *schedule.Builder) {
			x := slices.Repeat([]schedule.Ref{b.In(0)}, b.Size())
			for peer := range x {
				if peer != b.Rank {
					x[peer] = b.Temp(b.In(0))
					b.Send(peer, b.In(0))
					b.Recv(peer, x[peer])
				}
			}
			reduce(b, x)
		}
	}
	for name, c := range map[string]struct {
		kind   coll.Kind
		ranks  int
		record func(*schedule.Builder)
		want   error
	}{
		"none": {coll.Allreduce, 3, gathered(func(b *schedule.Builder, x []schedule.Ref) { b.Fold(b.Out(0), x...) }), nil},
		"from the right": {coll.Allreduce, 3, gathered(func(b *schedule.Builder, x []schedule.Ref) {
			right := b.Partial(x[0])
			b.Fold(right, x[1:]...)
			left := b.Partial(x[0])
			b.Fold(left, x[0])
			b.Fold(b.Out(0), left, right)
		}), errResult},
		"rounded twice": {coll.Allreduce, 2, gathered(func(b *schedule.Builder, x []schedule.Ref) {
			b.Fold(b.Out(0), x...)
			b.Fold(b.Out(0), b.Out(0))
		}), errForm},
		"source read late": {coll.Allreduce, 2, gathered(func(b *schedule.Builder, x []schedule.Ref) {
			b.Fold(b.Out(0), x...)
			b.Fold(b.Out(0), x...)
		}), errUndefined},
		"needs buffers": {coll.Barrier, 2, func(b *schedule.Builder) {
			b.Send(1 - b.Rank)
			b.EndRound()
			b.Recv(1 - b.Rank)
		}, errDeadlock},
		"too few shifts": {coll.Barrier, 3, func(b *schedule.Builder) { shift(b, 1, nil, nil) }, errUnheard},
		"shifts at once": {coll.Barrier, 4, func(b *schedule.Builder) {
			for _, mask := range []int{1, 2} {
				b.Send(b.Wrap(b.Rank + mask))
				b.Recv(b.Wrap(b.Rank - mask))
			}
		}, errUnheard},
		"lengths unchecked": {coll.Alltoallv, 2, func(b *schedule.Builder) {
			b.Send(1-b.Rank, b.In(1-b.Rank))
			b.Recv(1-b.Rank, b.Out(1-b.Rank))
			b.Copy(b.Out(b.Rank), b.In(b.Rank))
		}, errUnheard},
		"races in place": {coll.Allreduce, 2, func(b *schedule.Builder) {
			b.Send(1-b.Rank, b.In(0))
			b.Recv(1-b.Rank, b.Out(0))
		}, errRace},
		"equal lengths assumed": {coll.Alltoallv, 3, bruckAlltoall, errLength},
		"absent operand":        {coll.Gather, 2, bruckAllgather, errAbsent},
	} {
		w := build(&Algorithm{record: c.record}, schedule.Problem{Placement: schedule.OnePerHost(c.ranks), Kind: c.kind})
		if err := check(w); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

// Each of these algorithms has one fault that only a host with several ranks shows.
func TestFaultyStepsOnABoardFail(t *testing.T) {
	for name, c := range map[string]struct {
		kind   coll.Kind
		labels []int
		record func(*schedule.Builder)
		want   error
	}{
		"a host folds ranks that are no subtree": {coll.Allreduce, []int{0, 1, 0, 1}, func(b *schedule.Builder) {
			sums := []schedule.Ref{b.Partial(b.In(0)), b.Partial(b.In(0))}
			b.Fold(sums[b.Host], sourcesOf(b)...)
			b.Send(1-b.Host, sums[b.Host])
			b.Recv(1-b.Host, sums[1-b.Host])
			b.Fold(b.Out(0), sums...)
		}, errResult},
		"a neighbour's source is sent after the result has overwritten it": {coll.Allgather, []int{0, 0, 1}, func(b *schedule.Builder) {
			copyOwnSources(b)
			hierarchicalAllgather(b)
		}, errUndefined},
		"the root's neighbours get nothing": {coll.Bcast, []int{0, 0, 1}, func(b *schedule.Builder) {
			blocks := [][]schedule.Ref{{b.In(0)}, nil, {b.Out(0)}}
			shift(b, 1, blocks[b.Host], blocks[b.Host+1])
		}, errResult},
	} {
		w := build(&Algorithm{record: c.record, traits: byHost}, schedule.Problem{Placement: schedule.Place(c.labels), Kind: c.kind})
		if err := check(w); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
