package grid_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gompirun/gompi/accel"
	"github.com/gompirun/gompi/collective"
	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/comm/grid"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/internal/test/ranktest"
	"github.com/gompirun/gompi/internal/test/seed"
)

// randomArray returns an array of up to five dimensions that so many ranks share unevenly.
func randomArray(random *rand.Rand, factors ...int) array {
	axes := 1 + random.IntN(5)
	a := array{dims: slices.Repeat([]int{1}, axes), width: random.IntN(2) + random.IntN(2)}
	for _, factor := range factors {
		a.dims[random.IntN(axes)] *= factor
	}
	for _, n := range a.dims {
		a.periodic, a.global = append(a.periodic, random.IntN(2) == 0), append(a.global, n*a.width+random.IntN(12/axes+n))
	}
	return a
}

func TestHalosOfRandomArraysInAnyMemory(t *testing.T) {
	s := seed.Fresh(t)
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		for hosts, factors := range map[string][]int{"a": nil, "aa": {2}, "aab": {3}, "aaaa": {2, 2}, "ababab": {2, 3}} {
			t.Run(hosts, func(t *testing.T) {
				commtest.Job{Hosts: hostsOf(hosts)}.Run(t, func(t *testing.T, c *comm.Comm) {
					d, shared, own := openDevice(t, open), rand.New(rand.NewPCG(s, 0)), rand.New(rand.NewPCG(s, uint64(1+c.Rank())))
					for range 10 {
						where := ranktest.AllPlaces[own.IntN(len(ranktest.AllPlaces))]
						randomArray(shared, factors...).newField(t, c, d, where).exchangeBothWays(c.Rank())
					}
				})
			})
		}
	})
}

func hostsOf(letters string) (hosts []string) {
	for _, letter := range letters {
		hosts = append(hosts, string(letter))
	}
	return hosts
}

// sheet is an array whose two blocks have a side of so many cells in common.
func sheet(cells int) array { return array{[]int{1, 2}, nil, []int{cells, 2}, 1} }

func TestHalosOnBothSidesOfEachLimitOfSize(t *testing.T) {
	for _, hosts := range []string{"aa", "ab"} {
		commtest.Job{Hosts: hostsOf(hosts)}.Run(t, func(t *testing.T, c *comm.Comm) {
			for _, cells := range []int{1, 3, 4, 8 << 10, 8<<10 + 1, 40 << 10} {
				sheet(cells).newField(t, c, nil, ranktest.InSlice).exchangeBothWays(c.Rank())
			}
		})
	}
}

func TestAShortMessageIsPackedAndUnpackedInItsLink(t *testing.T) {
	for name, exchange := range map[string]func(f *field) error{
		"Exchange": func(f *field) error { return f.Exchange(f.t.Context()) },
		"Start":    func(f *field) error { return f.begin().Wait(f.t.Context()) },
	} {
		commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
			f, endpoint := cube(16, 1).newField(t, c, nil, ranktest.InSlice), opaque.Unwrap(c).Env().Endpoint
			const rounds = 100
			for range rounds {
				check(t, exchange(f))
			}
			// A message that is read before its receive has begun goes to the unexpected queue.
			if counts := endpoint.Counts(); counts.Produced < rounds/2 || counts.Consumed < rounds/4 {
				t.Errorf("%s: of %d messages, %d were packed in place and %d unpacked", name, rounds, counts.Produced, counts.Consumed)
			}
			f.expect(0)
		})
	}
}

func TestALongMessageIsUnpackedFromItsSendersBuffer(t *testing.T) {
	commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
		f, endpoint := sheet(9<<10).newField(t, c, nil, ranktest.InSlice), opaque.Unwrap(c).Env().Endpoint
		f.exchangeBothWays(c.Rank())
		if n := endpoint.Counts().Consumed; n != 4 {
			t.Errorf("%d of 4 messages were read in place", n)
		}
	})
}

func TestNoByteOfADeviceHaloPassesThroughTheHost(t *testing.T) {
	ranktest.OnEachBackend(t, func(t *testing.T, open ranktest.Opener) {
		commtest.Run(t, 4, func(t *testing.T, c *comm.Comm) {
			d := openDevice(t, open)
			for _, where := range []ranktest.Place{ranktest.InDevice, ranktest.InPool, ranktest.InUnshared} {
				// The messages are from 144 bytes along an edge to 18 KiB.
				f := array{[]int{2, 2, 1}, []bool{true, false, true}, []int{4, 140, 16}, 1}.newField(t, c, d, where)
				check(t, collective.Barrier(t.Context(), c))
				before := opaque.Unwrap(d).Counters()
				check(t, collective.Barrier(t.Context(), c), f.Exchange(t.Context()), f.begin().Wait(t.Context()), collective.Barrier(t.Context(), c))
				after := opaque.Unwrap(d).Counters()
				check(t, collective.Barrier(t.Context(), c))
				if after.Up != before.Up || after.Down != before.Down || after.Within == before.Within {
					t.Errorf("%s: the counters have gone from %+v to %+v", where, before, after)
				}
				if kernels := after.DeviceFolds - before.DeviceFolds; kernels > 4*2*(2+3) {
					t.Errorf("%s: two exchanges on four ranks took %d kernels, want one to pack, one to unpack and one for each message at most", where, kernels)
				}
				f.expect(0)
			}
		})
	})
}

func TestAStartedExchangeEndsWithoutItsCallerAndSendsWhatWasThereAtTheStart(t *testing.T) {
	for _, cells := range []int{5, 40 << 10} {
		commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
			f := sheet(cells).newField(t, c, nil, ranktest.InSlice)
			if c.Rank() == 1 {
				check(t, collective.Barrier(t.Context(), c), f.Exchange(t.Context()))
				f.expect(0)
				return
			}
			r := f.begin()
			first := &f.cells.Elems()[4]
			was := *first
			*first = 12345
			check(t, ranktest.Says(f.Exchange(t.Context()), nil, "halo", "the previous exchange is not over"), collective.Barrier(t.Context(), c))
			<-r.Done()
			*first = was
			f.expect(0)
		})
	}
}

func TestAnExchangeIsARequestLikeAnyOther(t *testing.T) {
	for _, ranks := range []int{1, 3} {
		commtest.Run(t, ranks, func(t *testing.T, c *comm.Comm) {
			a := array{[]int{ranks, 1}, []bool{false, true}, []int{9, 4}, 2}
			f, g := a.newField(t, c, nil, ranktest.InSlice), a.newField(t, c, nil, ranktest.InShared)
			for round, wait := range []func(requests []comm.Request){
				func(requests []comm.Request) { check(t, comm.WaitAll(t.Context(), requests...)) },
				func(requests []comm.Request) {
					for range requests {
						_, _, err := comm.WaitAny(t.Context(), requests)
						check(t, err)
					}
				},
				func(requests []comm.Request) {
					for len(requests) > 0 {
						over, err := requests[0].Test()
						check(t, err)
						if over {
							requests = requests[1:]
						}
					}
				},
			} {
				f.fill(round)
				g.fill(round + 10)
				recv, err := comm.StartRecv(c, accel.Host([]int{0}), (c.Rank()+1)%ranks, 0)
				check(t, err)
				requests := []comm.Request{f.begin(), recv, g.begin()}
				check(t, comm.Send(t.Context(), c, accel.Host([]int{1}), (c.Rank()+ranks-1)%ranks, 0))
				wait(requests)
				f.expect(round)
				g.expect(round + 10)
			}
		})
	}
}

func TestHalosOfOneGridDoNotMeet(t *testing.T) {
	commtest.Run(t, 2, func(t *testing.T, c *comm.Comm) {
		g := newGrid(t, c, []int{2}, nil)
		var fields [2][]int16
		var halos [2]*grid.Halo
		var requests []comm.Request
		for i := range halos {
			fields[i] = []int16{-1, int16(10*i + c.Rank()), -1}
			var err error
			halos[i], err = grid.NewHalo(g, accel.Host(fields[i]), []int{1}, 1)
			check(t, err)
		}
		for i := range halos { // the ranks start them in opposite orders
			r, err := halos[i^c.Rank()].Start()
			check(t, err)
			requests = append(requests, r)
		}
		check(t, comm.WaitAll(t.Context(), requests...))
		if got, want := fmt.Sprint(fields), []string{"[[-1 0 1] [-1 10 11]]", "[[0 1 -1] [10 11 -1]]"}[c.Rank()]; got != want {
			t.Errorf("the fields are %s, want %s", got, want)
		}
	})
}
