package launch

import (
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/bootstrap"
)

func TestOutcome(t *testing.T) {
	exit := func(s *rankStates, rank, status int) { s.exited(rank, syscall.WaitStatus(status<<8), true, false) }
	lose := func(s *rankStates, rank, peer int) {
		s.hubEvent(bootstrap.Event{Kind: bootstrap.PeerLost, Rank: rank, Peer: peer})
	}
	for _, c := range []struct {
		name    string
		history func(*rankStates)
		want    outcome
	}{
		{"a lost peer without a failure", func(s *rankStates) {
			lose(s, 0, 1)
			exit(s, 0, 0)
		}, outcome{}},
		{"a chain of lost peers", func(s *rankStates) {
			lose(s, 0, 1)
			exit(s, 0, 1)
			lose(s, 1, 2)
			exit(s, 1, 1)
			exit(s, 2, 7)
		}, outcome{7, "rank 2 on h exited with status 7"}},
		{"two ranks that lose each other", func(s *rankStates) {
			lose(s, 0, 1)
			lose(s, 1, 0)
			exit(s, 0, 4)
			exit(s, 1, 5)
		}, outcome{5, "rank 1 on h exited with status 5"}},
		{"a lost peer that runs on until we kill it", func(s *rankStates) {
			lose(s, 0, 1)
			exit(s, 0, 4)
			s.exited(1, syscall.WaitStatus(syscall.SIGTERM), true, true)
		}, outcome{4, "rank 1 on h left the job while rank 0 still needed it"}},
		{"a lost peer whose host turns out to be lost", func(s *rankStates) {
			lose(s, 0, 2)
			exit(s, 0, 4)
			s.hostLost([]int{2}, "lost host")
		}, outcome{1, "lost host"}},
		{"a host lost after a failure elsewhere", func(s *rankStates) {
			exit(s, 0, 4)
			s.hostLost([]int{2}, "lost host")
		}, outcome{4, "rank 0 on h exited with status 4"}},
		{"a host lost with only output to deliver", func(s *rankStates) {
			exit(s, 2, 0)
			s.hostLost([]int{2}, "lost host")
		}, outcome{1, "lost host"}},
		{"an interruption after a failure", func(s *rankStates) {
			exit(s, 2, 9)
			s.interrupted(syscall.SIGINT, "")
		}, outcome{9, "rank 2 on h exited with status 9"}},
	} {
		s := newRankStates(3, []Host{{Name: "h", Ranks: []int{0, 1, 2}}})
		c.history(s)
		if got := s.outcome(); got != c.want {
			t.Errorf("%s: got %v, want %v", c.name, got, c.want)
		}
	}
}
