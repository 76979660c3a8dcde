package job

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/gompirun/gompi/internal/fault"
	"github.com/gompirun/gompi/internal/sys/backoff"
)

// The survivors of a group agree on who they are in this way. The first member that is not
// gone surveys all others until each is willing or gone, and tells them the outcome. If it
// dies, the next takes over. Its survey stops everybody from heeding earlier members, and
// finds any outcome that somebody has accepted, which it then passes on in place of its own.
// A rank answers by notices, also after it has returned or closed the group.

// surveyEvery spaces the questions to ranks that are not ready.
const surveyEvery = 5 * time.Millisecond

// shrinks holds how far this rank has got with each group that anybody shrinks.
type shrinks struct {
	mu        sync.Mutex
	byContext map[uint64]*shrinking
}

type shrinking struct {
	willing, over bool
	heeds         uint64 // 1 + the earliest member that may still decide
	outcome       []byte // context (8 bytes), board (8), and a bit for each member
}

const outcomeHead = 16

// shrinking calls f on the state of a group.
func (j *Job) shrinking(context uint64, f func(*shrinking)) {
	j.shrinks.mu.Lock()
	defer j.shrinks.mu.Unlock()
	if j.shrinks.byContext[context] == nil {
		j.shrinks.byContext[context] = new(shrinking)
	}
	f(j.shrinks.byContext[context])
}

func (j *Job) answerShrink(n notice, closed bool) (answer notice) {
	j.shrinking(n.Context, func(s *shrinking) {
		if n.Kind == decided && n.Number >= s.heeds && s.outcome == nil && len(n.body) > outcomeHead {
			s.outcome = n.body
		}
		s.heeds = max(s.heeds, n.Number)
		switch {
		case s.outcome != nil:
			answer = reply(decided, 0, s.outcome)
		case s.willing:
			answer = reply(willing, 0, nil)
		case closed:
			answer = reply(absent, 0, nil)
		default:
			answer = reply(present, 0, nil)
		}
	})
	return answer
}

// Shrink returns the group of the members that call it, once all others are gone.
func (g *Group) Shrink(ctx context.Context) (*Group, error) {
	j, again := g.Job, false
	fresh, formed := j.Forming()
	defer formed()
	j.shrinking(g.Context, func(s *shrinking) { again, s.willing = s.willing || s.over, true })
	if again {
		return nil, errors.New("it has been shrunk before: shrink the communicator that came of that")
	}
	var v Vigil
	defer v.End()
	outcome, err := g.agree(ctx, &v, fresh)
	j.shrinking(g.Context, func(s *shrinking) { s.willing, s.over = false, err == nil })
	if err != nil {
		return nil, err
	}
	c := Charter{Name: g.Name + "/shrunk", Context: binary.LittleEndian.Uint64(outcome), BoardAt: int64(binary.LittleEndian.Uint64(outcome[8:]))}
	for member, rank := range g.Members {
		if at := outcomeHead + member/8; at < len(outcome) && outcome[at]>>(member%8)&1 != 0 {
			c.Members = append(c.Members, rank)
		}
	}
	if !slices.Contains(c.Members, j.Identity.Rank) {
		return nil, g.leftOut()
	}
	return j.NewGroup(c), nil
}

func (g *Group) agree(ctx context.Context, v *Vigil, fresh uint64) (outcome []byte, err error) {
	start := backoff.Now()
	for decider := 0; ; {
		if g.Job.shrinking(g.Context, func(s *shrinking) { outcome = s.outcome }); outcome != nil {
			return outcome, nil
		}
		missing := []int{decider}
		if decider == g.Rank {
			missing, err = g.decide(ctx, fresh)
		} else {
			var answers []notice
			answers, err = g.canvass(ctx, missing, notice{noticeHead: noticeHead{Kind: survey, Context: g.Context}})
			if err == nil && answers[0].Kind == absent {
				decider++
				continue
			}
			if err == nil && answers[0].Kind == decided { // it was told, and will not decide
				g.Job.answerShrink(notice{noticeHead{decided, g.Context, uint64(decider) + 1}, answers[0].body}, false)
			}
		}
		if err != nil {
			return nil, err
		}
		if len(missing) > 0 {
			waited := backoff.Now() - start
			g.Job.noteWait(v, waited, "shrink on "+g.Name, missing)
			time.Sleep(min(max(surveyEvery, waited/16), tellWait))
		}
	}
}

// decide surveys the members from this one on. It returns those that are not ready, or else
// tells all the outcome.
func (g *Group) decide(ctx context.Context, fresh uint64) (missing []int, err error) {
	var members, survivors []int
	for member := g.Rank; member < g.Size(); member++ {
		members = append(members, member)
	}
	n := notice{noticeHead: noticeHead{survey, g.Context, uint64(g.Rank) + 1}}
	answers, err := g.canvass(ctx, members, n)
	if err != nil {
		return nil, err
	}
	bits := make([]byte, (g.Size()+7)/8)
	for i, member := range members {
		switch answers[i].Kind {
		case decided:
			n.body = answers[i].body
		case willing:
			survivors, bits[member/8] = append(survivors, g.Members[member]), bits[member/8]|1<<(member%8)
		case present:
			missing = append(missing, member)
		}
	}
	if n.body == nil && len(missing) > 0 {
		return missing, nil
	}
	if n.Kind = decided; n.body == nil {
		n.body = binary.LittleEndian.AppendUint64(nil, fresh)
		n.body = append(binary.LittleEndian.AppendUint64(n.body, uint64(g.Job.ReserveBoard(survivors))), bits...)
	}
	if answers, err = g.canvass(ctx, members, n); err == nil && answers[0].Kind != decided {
		err = g.leftOut()
	}
	return nil, err
}

// canvass returns some members' answers to n. That of one whose host is silent is absent.
func (g *Group) canvass(ctx context.Context, members []int, n notice) ([]notice, error) {
	j := g.Job
	pending, answers := make([]<-chan notice, len(members)), make([]notice, len(members))
	for i, member := range members {
		if !j.silent(g.Members[member]) {
			pending[i] = j.askAside(g.Members[member], n)
		}
	}
	tick := time.NewTicker(lookEvery)
	defer tick.Stop()
	for i := 0; i < len(members); {
		if g.Closing() {
			return nil, fault.ErrClosed
		}
		if pending[i] == nil || j.silent(g.Members[members[i]]) {
			answers[i].Kind = absent
			i++
			continue
		}
		select {
		case answers[i] = <-pending[i]:
			i++
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-tick.C:
		}
	}
	return answers, ctx.Err()
}

func (g *Group) leftOut() error {
	return fault.Lost(g.Rank, "was silent for so long that the others have gone on without it")
}
