package inprocess

import (
	"github.com/gompirun/gompi/internal/job/control"
	"github.com/gompirun/gompi/internal/meter/history"
)

// Status is what one rank is doing at one moment.
type Status struct {
	Over  bool
	Where string // for the table of ranks
	control.Standstill
}

// Histories returns those of the ranks that have joined.
func (j *Job) Histories() map[int]history.History {
	byRank := map[int]history.History{}
	for rank, r := range j.states() {
		if r.world != nil {
			byRank[rank] = r.world.Env().Control.History()
		}
	}
	return byRank
}

// Statuses returns the status of each rank. It is empty until the job runs.
func (j *Job) Statuses() (all []Status) {
	for _, r := range j.states() {
		s := Status{Over: r.over}
		switch {
		case r.world != nil && r.world.Killed():
			s.Where = "has been killed"
		case r.over:
			s.Where = "has returned"
		case r.world == nil:
			s.Where = "in Init"
		default:
			plane := r.world.Env().Control
			s.Where, s.Standstill = plane.Status(), plane.Standstill()
		}
		all = append(all, s)
	}
	return all
}
