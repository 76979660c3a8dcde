package job

import (
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/fault/ranklist"
)

// answerWait is how long a report waits for a rank, which may be stopped.
const answerWait = time.Second

// raiseStall has the running collective reported. So that the job logs it once, that is left
// to the first member that answers.
func (g *Group) raiseStall() {
	j := g.Job
	n := notice{noticeHead{stalled, g.Context, g.Seq}, fmt.Appendf(nil, "%s has waited %v", g.describeCall(), j.Stall)}
	j.spawn(func() {
		for _, rank := range g.Members {
			select {
			case answer := <-j.askAside(rank, n):
				if answer.Kind == present {
					return
				}
			case <-time.After(answerWait):
			}
		}
	})
}

// reportStall logs who has arrived in a collective and where the others are, unless it has.
func (g *Group) reportStall(seq uint64, message string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reported < seq {
		g.reported = seq
		g.Job.spawn(func() { g.logStall(seq, message) })
	}
}

func (g *Group) logStall(seq uint64, message string) {
	j := g.Job
	answers := make([]<-chan notice, g.Size())
	for member, rank := range g.Members {
		answers[member] = j.askAside(rank, notice{noticeHead: noticeHead{Kind: where, Context: g.Context}})
	}
	late := make(chan struct{})
	defer time.AfterFunc(answerWait, func() { close(late) }).Stop()
	var arrived, missing []int
	var places []string
	waiting := false
	for member, pending := range answers {
		answer := reply(present, 0, []byte("does not answer: it may be stopped"))
		select {
		case answer = <-pending:
		case <-late:
			if len(pending) > 0 {
				answer = <-pending
			}
		}
		if answer.Kind == absent {
			answer.body = []byte("has exited or closed")
		}
		if a := activity(answer.Number); a.seq() >= seq {
			arrived, waiting = append(arrived, member), waiting || a.seq() == seq && a&running != 0
			continue
		}
		missing = append(missing, member)
		places = append(places, fmt.Sprintf("rank %d on %s %s", member, j.cards[g.Members[member]].Name, answer.body))
	}
	if waiting {
		j.Logger.Warn(message, "arrived", ranklist.Phrase(arrived), "missing", ranklist.Phrase(missing), "last_seen", shortList(places, "; "))
	}
}

func (j *Job) answerWhere(g *Group) notice {
	var a uint64
	if g != nil {
		a = g.activity.Load()
	}
	return reply(present, a, []byte("is "+j.Whereabouts()))
}
