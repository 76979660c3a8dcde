package control

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/coll"
)

func allMembers(size int) []int {
	members := make([]int, size)
	for member := range members {
		members[member] = member
	}
	return members
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, w := range words {
		if !strings.Contains(text, w) {
			t.Errorf("%q does not say %q", text, w)
		}
	}
}

// nextReport returns the next line that the rank logs.
func (r *testRank) nextReport(t *testing.T) string {
	t.Helper()
	until(t, "there is a report", func() bool { return len(r.log) > 0 })
	return <-r.log
}

// expectNoReport ends the rank, so that all that it would log has been logged.
func (r *testRank) expectNoReport(t *testing.T) {
	t.Helper()
	r.exit()
	if len(r.log) > 0 {
		t.Error("the rank has logged", <-r.log)
	}
}

// unreported returns how many of the rank's waits have been in no report.
func (r *testRank) unreported() (n int) {
	r.waits.mu.Lock()
	defer r.waits.mu.Unlock()
	for _, w := range r.waits.all {
		if !w.reported {
			n++
		}
	}
	return n
}

func TestAWaitIsReportedOnceAfterTheStallTime(t *testing.T) {
	r := newSteppedRanks(t, 2)[0]
	r.block(r.waitFor("probe", 1)).End()
	r.block(r.waitFor("recv", 1))
	r.step(testStall / 2)
	if r.unreported() != 1 {
		t.Fatal("the wait has been reported early")
	}
	r.step(testStall)
	expectWords(t, r.nextReport(t), `msg="recv on world at deadlock_test.go:`, ` has waited 1h0m0s" missing="rank 1" last_seen=`,
		`"rank 1 on host1 is in its own code, before its first collective"`)
	r.step(testStall)
	r.block(r.waitFor("send", 1))
	r.step(testStall)
	expectWords(t, r.nextReport(t), `msg="send on world at`, ` has waited 1h0m0s" missing="rank 1" last_seen=`)
	r.expectNoReport(t)
}

// endedWait is the wait of a request that has completed without its program noticing.
type endedWait struct{ Wait }

func (endedWait) Over() bool { return true }

func TestAPolledRequestIsForgottenWhenItIsOver(t *testing.T) {
	r := newSteppedRanks(t, 2)[0]
	r.world.Follow(new(WaitState), 0, endedWait{r.waitFor("recv", 1)})
	r.step(2 * sweepEvery)
	if r.tick(r.now) {
		t.Error("the monitor still has a wait to watch")
	}
}

func TestLongListsOfAReportAreFolded(t *testing.T) {
	const size, extra = maxListed + 4, 3
	ranks := newSteppedRanks(t, size)
	r := ranks[0]
	for tag := range int64(maxListed + extra) {
		ranks[1].send(0, tag)
		ranks[1].send(0, 0)
	}
	r.cfg.Endpoint.DrainAll()
	ranks[2].die()
	ranks[3].leave()
	r.world.Follow(new(WaitState), time.Minute, r.waitFor("recv", allMembers(size)[1:]...))
	for range 1000 {
		r.block(r.waitFor("send", 1))
	}
	r.step(2 * testStall)
	expectWords(t, r.nextReport(t), `msg="recv on world at stall_test.go:`, `missing="ranks 1-11"`,
		`others="in send on world at deadlock_test.go:`, ` for rank 1, and in 999 more calls there"`,
		fmt.Sprintf(`unmatched="from rank 1 on world (tag 0, %d messages, 0 bytes); from rank 1 on world (tag 1, 0 bytes); `, maxListed+extra+1),
		`(tag 7, 0 bytes); 3 more"`, "; rank 2 on host2 has exited without Close; rank 3 on host3 has closed; ",
		`rank 8 on host8 is in its own code, before its first collective; 3 more"`)
	r.expectNoReport(t)
}

func TestTheStatusListsOnlySomeOfManyDifferentWaits(t *testing.T) {
	r := newSteppedRanks(t, 2)[0]
	for i := range maxListed + 2 {
		r.block(r.waitFor(fmt.Sprint("call", i), 1))
	}
	if status := r.Status(); strings.Count(status, "for rank 1") != maxListed || !strings.HasSuffix(status, "; 2 more") {
		t.Errorf("the status is %q", status)
	}
}

func TestACollectiveIsLeftOutOfTheReportsOfSingleRanks(t *testing.T) {
	r := newSteppedRanks(t, 2)[0]
	if err := r.world.WatchCollective(signed(t, coll.Barrier), time.Time{}, firstPing, []int{1}); err != nil {
		t.Fatal(err)
	}
	r.block(r.waitFor("bcast #2"))
	r.step(2 * testStall)
	report := r.nextReport(t)
	if !strings.HasSuffix(report, ` has waited 1h0m0s" missing="another call of this rank"`+"\n") || strings.Contains(report, "barrier") {
		t.Errorf("the report is %q", report)
	}
}
