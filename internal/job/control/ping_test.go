package control

import (
	"testing"
	"time"

	"github.com/gompirun/gompi/internal/sys/backoff"
)

// stoppedJob is a job whose other ranks are all stopped, or none.
type stoppedJob struct {
	Job
	stopped bool
}

func (j stoppedJob) IsStopped(int) bool { return j.stopped }

func TestAPokedMemberIsGivenUpOnlyIfItIsStoppedOrSilentForTheHeartbeat(t *testing.T) {
	const heartbeat = time.Hour
	for _, c := range []struct {
		stopped    bool
		unanswered time.Duration
		want       string
	}{
		{true, -time.Minute, ""},
		{true, stoppedAfter + time.Second, "rank 1 is stopped"},
		{false, heartbeat / 2, ""},
		{false, heartbeat + time.Second, "rank 1 has not answered for 1h0m0s"},
	} {
		r := newSteppedRanks(t, 2)[0]
		r.cfg.Job, r.cfg.Heartbeat = stoppedJob{r.cfg.Job, c.stopped}, heartbeat
		r.world.peers = map[int]*memberState{1: {pinging: true, pingedAt: backoff.Now() - c.unanswered}}
		got := ""
		if err := r.world.Poke(1); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%+v: the error is %q", c, got)
		}
	}
}
