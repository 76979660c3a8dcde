package launch

import (
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/bootstrap"
)

func TestVerdict(t *testing.T) {
	exit := func(f *fates, rank, status int) { f.exited(rank, syscall.WaitStatus(status<<8), true, false) }
	blame := func(f *fates, rank, culprit int) {
		f.heard(bootstrap.Event{Kind: bootstrap.Blamed, Rank: rank, Culprit: culprit})
	}
	for _, c := range []struct {
		name    string
		history func(*fates)
		want    verdict
	}{
		{"blame without failure", func(f *fates) {
			blame(f, 0, 1)
			exit(f, 0, 0)
		}, verdict{}},
		{"a chain of blame", func(f *fates) {
			blame(f, 0, 1)
			exit(f, 0, 1)
			blame(f, 1, 2)
			exit(f, 1, 1)
			exit(f, 2, 7)
		}, verdict{7, "rank 2 on h exited with status 7"}},
		{"mutual blame", func(f *fates) {
			blame(f, 0, 1)
			blame(f, 1, 0)
			exit(f, 0, 4)
			exit(f, 1, 5)
		}, verdict{5, "rank 1 on h exited with status 5"}},
		{"a culprit that lingers until we kill it", func(f *fates) {
			blame(f, 0, 1)
			exit(f, 0, 4)
			f.exited(1, syscall.WaitStatus(syscall.SIGTERM), true, true)
		}, verdict{4, "rank 1 on h left the job while rank 0 still needed it"}},
		{"blame on a rank whose host turns out to be lost", func(f *fates) {
			blame(f, 0, 2)
			exit(f, 0, 4)
			f.hostLost([]int{2}, "lost host")
		}, verdict{1, "lost host"}},
		{"a host lost after a failure elsewhere", func(f *fates) {
			exit(f, 0, 4)
			f.hostLost([]int{2}, "lost host")
		}, verdict{4, "rank 0 on h exited with status 4"}},
		{"a host lost with only output to deliver", func(f *fates) {
			exit(f, 2, 0)
			f.hostLost([]int{2}, "lost host")
		}, verdict{1, "lost host"}},
		{"an interruption after a failure", func(f *fates) {
			exit(f, 2, 9)
			f.interrupted(syscall.SIGINT, "")
		}, verdict{9, "rank 2 on h exited with status 9"}},
	} {
		f := newFates(3, []Host{{Name: "h", Ranks: []int{0, 1, 2}}})
		c.history(f)
		if got := f.verdict(); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
