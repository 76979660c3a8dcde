package communicator

import (
	"context"
	"testing"

	"github.com/gompirun/gompi/internal/fault"
)

// One plan doubles a value in place, and a blocking call between its runs copies the value out.
func TestStartedPlansKeepTheirPlaceAmongBlockingCalls(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		onAll(worlds, func(_ int, c *Comm) {
			value, between := []int64{1}, []int64{0}
			double := newPlan(t, c, sum(value, value))
			var requests []Request
			for run := range 10 {
				if run == 5 {
					succeeds(t, c.Run(t.Context(), sum(between, value)))
				}
				requests = append(requests, startPlan(t, double))
			}
			succeeds(t, double.Run(t.Context()))
			succeeds(t, WaitAll(t.Context(), requests))
			if between[0] != 2<<5 || value[0] != 1<<11 {
				t.Errorf("got %d and %d, want %d and %d", between[0], value[0], 2<<5, 1<<11)
			}
		})
	})
}

func TestAStartedPlanRunsWithoutItsCaller(t *testing.T) {
	worlds := onOwnHosts(t, 2)
	mine, theirs := []int64{1}, []int64{2}
	request := startPlan(t, newPlan(t, worlds[0], sum(mine, mine)))
	if done, _, err := request.Test(); done || err != nil {
		t.Fatalf("the plan has ended without the other rank, with the error %v", err)
	}
	succeeds(t, worlds[1].Run(t.Context(), sum(theirs, theirs)))
	until(request.ended)
	if done, _, err := request.Test(); !done || err != nil || mine[0] != 3 {
		t.Errorf("Test returns %t, %v, and the sum is %d", done, err, mine[0])
	}
}

func TestGivingUpAStartedPlanFailsLaterRunsButNotEarlierOnes(t *testing.T) {
	withAndWithoutBoard(t, 2, func(t *testing.T, worlds []*Comm) {
		mine, theirs := []int64{1}, []int64{2}
		plan := newPlan(t, worlds[0], sum(mine, mine))
		earlier, givenUp, later := startPlan(t, plan), startPlan(t, plan), startPlan(t, plan)
		succeeds(t, worlds[1].Run(t.Context(), sum(theirs, theirs)))
		until(earlier.ended)

		ended, cancel := context.WithCancel(t.Context())
		cancel()
		failsWith(t, waitFor(ended, givenUp), context.Canceled)
		failsSaying(t, waitFor(t.Context(), later), "allreduce #3 on world: rank 0 gave up")
		succeeds(t, waitFor(t.Context(), earlier))
	})
}

func TestAClosedPlanDoesNotRun(t *testing.T) {
	c := onOwnHosts(t, 1)[0]
	plan := newPlan(t, c, sum(make([]int64, 1), make([]int64, 1)))
	plan.Close()
	_, err := plan.Start()
	failsWith(t, err, fault.ErrClosed)
	failsSaying(t, plan.Run(t.Context()), "the plan is closed")
	checkSum(t, c)
}
