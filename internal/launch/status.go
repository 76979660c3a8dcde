package launch

import (
	"context"
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/fault/ranklist"
	"github.com/gompirun/gompi/internal/meter/history"
)

// answerWait is how long a rank, which may be stopped, has to answer a query.
const answerWait = time.Second

// statusQuery tracks the query that asks every rank what it is doing.
type statusQuery struct {
	answers   chan []bootstrap.Answer // nil unless a query is under way
	atTimeout bool                    // --timeout has expired, so the job ends once the table is printed
}

func queryRanks(ctx context.Context, hub *bootstrap.Hub, t bootstrap.Topic) []bootstrap.Answer {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	return hub.Query(ctx, t)
}

// queryStatus starts a status query in the background, unless one is under way.
func (s *supervisor) queryStatus() {
	if s.query.answers == nil {
		answers := make(chan []bootstrap.Answer, 1)
		s.query.answers = answers
		go func() { answers <- queryRanks(context.Background(), s.hub, bootstrap.Status) }()
	}
}

// deadline returns a channel that fires when the job's timeout expires, or nil if it has none.
func (j *Job) deadline() <-chan time.Time {
	if j.Timeout == 0 {
		return nil
	}
	return time.After(j.Timeout)
}

// timeUp handles the job's timeout. It only starts a status query; printStatus ends the job once
// the ranks have answered.
func (s *supervisor) timeUp() {
	if s.shutdown.step == stepNone {
		s.query.atTimeout = true
		s.queryStatus()
	}
}

// printStatus prints the answers to a status query, and ends the job if its timeout has expired.
func (s *supervisor) printStatus(answers []bootstrap.Answer) {
	s.query.answers = nil
	if !s.query.atTimeout || s.shutdown.step != stepNone {
		s.trace.writeSoFar()
		s.output.printAsync("where the ranks are:\n" + s.statusTable(answers))
		return
	}
	s.output.printAsync(fmt.Sprintf("where the ranks are at the timeout of %v:\n%s", s.job.Timeout, s.statusTable(answers)))
	s.states.failExternal(exitTimeout, fmt.Sprintf("job ended by its timeout of %v", s.job.Timeout))
	s.shutdown.interrupted = time.Now() // do not wait for a slow reader or an unresponsive host
	s.terminate()
}

// statusTable formats the answers.
func (s *supervisor) statusTable(answers []bootstrap.Answer) string {
	rows := make([]ranklist.Row, len(answers))
	for rank, a := range answers {
		rows[rank] = ranklist.Row{Host: s.states.ranks[rank].host, Where: s.statusOf(rank, a)}
	}
	return ranklist.Table(rows) + historiesIn(answers)
}

// historiesIn says where the ranks' histories part, in lines that each begin with a line feed.
func historiesIn(answers []bootstrap.Answer) string {
	byRank := map[int]history.History{}
	for rank, a := range answers {
		_, encoded := bootstrap.SplitStatus(a.Body)
		if h, ok := history.Decode(encoded); ok {
			byRank[rank] = h
		}
	}
	return history.Paragraph(byRank)
}

func (s *supervisor) statusOf(rank int, a bootstrap.Answer) string {
	switch f := &s.states.ranks[rank]; {
	case f.ended:
		return f.endText
	case !s.started:
		return "has not been started: not all hosts are ready"
	case a.State == bootstrap.NotJoined:
		return "has not called Init"
	case a.State == bootstrap.Starting:
		return "in Init"
	case a.State == bootstrap.Left:
		return "has closed"
	case a.State == bootstrap.NoAnswer:
		return fmt.Sprintf("does not answer within %v: it may be stopped", answerWait)
	}
	text, _ := bootstrap.SplitStatus(a.Body)
	return text
}
