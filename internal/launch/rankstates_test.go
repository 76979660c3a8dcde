package launch

import (
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/bootstrap"
)

func TestVerdict(t *testing.T) {
	exit := func(f *rankStates, rank, status int) { f.exited(rank, syscall.WaitStatus(status<<8), true, false) }
	blame := func(f *rankStates, rank, culprit int) {
		f.hubEvent(bootstrap.Event{Kind: bootstrap.PeerLost, Rank: rank, Peer: culprit})
	}
	for _, c := range []struct {
		name    string
		history func(*rankStates)
		want    outcome
	}{
		{"blame without failure", func(f *rankStates) {
			blame(f, 0, 1)
			exit(f, 0, 0)
		}, outcome{}},
		{"a chain of blame", func(f *rankStates) {
			blame(f, 0, 1)
			exit(f, 0, 1)
			blame(f, 1, 2)
			exit(f, 1, 1)
			exit(f, 2, 7)
		}, outcome{7, "rank 2 on h exited with status 7"}},
		{"mutual blame", func(f *rankStates) {
			blame(f, 0, 1)
			blame(f, 1, 0)
			exit(f, 0, 4)
			exit(f, 1, 5)
		}, outcome{5, "rank 1 on h exited with status 5"}},
		{"a culprit that lingers until we kill it", func(f *rankStates) {
			blame(f, 0, 1)
			exit(f, 0, 4)
			f.exited(1, syscall.WaitStatus(syscall.SIGTERM), true, true)
		}, outcome{4, "rank 1 on h left the job while rank 0 still needed it"}},
		{"blame on a rank whose host turns out to be lost", func(f *rankStates) {
			blame(f, 0, 2)
			exit(f, 0, 4)
			f.hostLost([]int{2}, "lost host")
		}, outcome{1, "lost host"}},
		{"a host lost after a failure elsewhere", func(f *rankStates) {
			exit(f, 0, 4)
			f.hostLost([]int{2}, "lost host")
		}, outcome{4, "rank 0 on h exited with status 4"}},
		{"a host lost with only output to deliver", func(f *rankStates) {
			exit(f, 2, 0)
			f.hostLost([]int{2}, "lost host")
		}, outcome{1, "lost host"}},
		{"an interruption after a failure", func(f *rankStates) {
			exit(f, 2, 9)
			f.interrupted(syscall.SIGINT, "")
		}, outcome{9, "rank 2 on h exited with status 9"}},
	} {
		f := newRankStates(3, []Host{{Name: "h", Ranks: []int{0, 1, 2}}})
		c.history(f)
		if got := f.outcome(); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
