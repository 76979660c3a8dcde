package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/comm"
	"github.com/gompirun/gompi/comm/commtest"
	"github.com/gompirun/gompi/examples/internal/programtest"
)

func TestMain(m *testing.M) { programtest.Main(m, main) }

func TestTheFarmOutlivesItsWorkers(t *testing.T) {
	for name, test := range map[string]struct {
		job   commtest.Job
		dying map[int]bool // these ranks die with their first task
	}{
		"nobody dies":      {commtest.Job{Ranks: 4}, nil},
		"one dies":         {commtest.Job{Ranks: 4}, map[int]bool{2: true}},
		"all workers die":  {commtest.Job{Ranks: 3}, map[int]bool{1: true, 2: true}},
		"a host dies":      {commtest.Job{Hosts: []string{"a", "a", "b", "b"}}, map[int]bool{2: true, 3: true}},
		"workers are idle": {commtest.Job{Ranks: 14}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test.job.Run(t, func(t *testing.T, c *comm.Comm) {
				f := newFarm(12, func(next task) result {
					if test.dying[c.Rank()] {
						commtest.Kill(c)
					}
					return next.solve()
				})
				last, err := f.finish(t.Context(), c)
				if err == nil && last.Rank() == farmer {
					err = verify(f.tasks, f.results)
				}
				if err != nil || last.Size() != c.Size()-len(test.dying) {
					t.Fatalf("the farm has ended on %v with %v", last, err)
				}
			})
		})
	}
}

func TestAWorkerTakesOverFromADeadFarmer(t *testing.T) {
	commtest.Run(t, 3, func(t *testing.T, c *comm.Comm) {
		if c.Rank() == farmer {
			commtest.Kill(c)
		}
		f := newFarm(5, task.solve)
		if _, err := f.finish(t.Context(), c); err != nil || (verify(f.tasks, f.results) == nil) != (c.Rank() == 1) {
			t.Errorf("the rank has %d results, and the error %v", len(f.results), err)
		}
	})
}

func TestWrongFactorsAreFound(t *testing.T) {
	tasks := []task{{0, []int64{12}}}
	for _, factors := range [][]int64{nil, {2, 3}, {3, 4}} {
		if verify(tasks, map[int]result{0: {0, map[int64][]int64{12: factors}}}) == nil {
			t.Errorf("%v pass for the factors of 12", factors)
		}
	}
}

func TestUnderGompirun(t *testing.T) {
	o := programtest.Job{Ranks: 4, Options: []string{"--keep-going"}, Args: []string{"-tasks", "20", "-kill", "2"}}.Run(t)
	if o.Status != 128+int(syscall.SIGKILL) || strings.Count(o.Stdout, "3 of 4 ranks finished 20 tasks, and all factors are right\n") != 1 {
		t.Errorf("status %d after\n%s%s", o.Status, o.Stdout, o.Stderr)
	}
	programtest.Fails(t, "want a worker's rank", "-kill", "0")
}
