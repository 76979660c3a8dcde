package main

import (
	"maps"
	"slices"
	"time"
)

// results holds the samples of all rounds.
type results struct {
	contenders []string
	bySize     map[int]map[string][]sample // and by contender
}

func (r results) sizes() []int { return slices.Sorted(maps.Keys(r.bySize)) }

// measure runs all contenders in each round, starting with a different one each time. The first run gets no
// sizes, and its samples say which there are. Later rounds share the time that is left equally.
func measure(contenders []string, rounds int, limit time.Duration, run func(contender string, sizes []int) ([]sample, error)) (results, error) {
	r := results{contenders, map[int]map[string][]sample{}}
	var sizes []int
	for round := range rounds {
		if round > 0 {
			if sizes = r.affordable(limit / time.Duration(rounds-round)); sizes == nil {
				continue
			}
		}
		for i := range contenders {
			contender := contenders[(round+i)%len(contenders)]
			samples, err := run(contender, sizes)
			if err != nil {
				return r, err
			}
			for _, s := range samples {
				if r.bySize[s.Bytes] == nil {
					r.bySize[s.Bytes] = map[string][]sample{}
				}
				r.bySize[s.Bytes][contender] = append(r.bySize[s.Bytes][contender], s)
				limit -= s.took
			}
			if sizes == nil {
				sizes = r.sizes()
			}
		}
	}
	return r, nil
}

// affordable returns as many of the smallest sizes as a round has timed within a limit.
func (r results) affordable(limit time.Duration) (sizes []int) {
	for _, size := range r.sizes() {
		for _, samples := range r.bySize[size] {
			limit -= samples[len(samples)-1].took
		}
		if limit < 0 {
			break
		}
		sizes = append(sizes, size)
	}
	return sizes
}
