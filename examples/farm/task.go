package main

import (
	"fmt"
	"math/big"
	"math/rand/v2"
)

// A task has some numbers to factorise. How long that takes varies widely.
type task struct {
	ID      int
	Numbers []int64
}

// A result has the prime factors of each number of a task.
type result struct {
	ID      int
	Factors map[int64][]int64
}

func makeTasks(n int) []task {
	random, tasks := rand.New(rand.NewPCG(1, 2)), make([]task, n)
	for id := range tasks {
		tasks[id].ID = id
		for range 1 + random.IntN(8) {
			tasks[id].Numbers = append(tasks[id].Numbers, 2+random.Int64N(1e11))
		}
	}
	return tasks
}

func (t task) solve() result {
	r := result{t.ID, map[int64][]int64{}}
	for _, n := range t.Numbers {
		var factors []int64
		rest := n
		for d := int64(2); d*d <= rest; d++ {
			for ; rest%d == 0; rest /= d {
				factors = append(factors, d)
			}
		}
		if rest > 1 {
			factors = append(factors, rest)
		}
		r.Factors[n] = factors
	}
	return r
}

// verify returns an error unless every number of every task is the product of its factors, and those are prime.
func verify(tasks []task, results map[int]result) error {
	for _, t := range tasks {
		for _, n := range t.Numbers {
			factors, product, prime := results[t.ID].Factors[n], int64(1), true
			for _, factor := range factors {
				product, prime = product*factor, prime && big.NewInt(factor).ProbablyPrime(0) // it is exact below 2⁶⁴
			}
			if product != n || !prime {
				return fmt.Errorf("task %d: %v are not the prime factors of %d", t.ID, factors, n)
			}
		}
	}
	return nil
}
