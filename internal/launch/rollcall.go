package launch

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/fault/ranklist"
)

const (
	// answerWait is how long a rank, which may be stopped, has to answer a question.
	answerWait = time.Second
	// maxWhereabouts bounds the characters shown of an answer.
	maxWhereabouts = 1000
)

// rollCall is the supervisor's asking where the ranks are.
type rollCall struct {
	answers chan []bootstrap.Answer // nil unless it is under way
	last    bool                    // the job's time is up, and it ends with the table
}

func ask(ctx context.Context, hub *bootstrap.Hub, t bootstrap.Topic) []bootstrap.Answer {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	return hub.Ask(ctx, t)
}

// callRoll begins a roll call in the background, unless one is under way.
func (s *supervisor) callRoll() {
	if s.roll.answers == nil {
		answers := make(chan []bootstrap.Answer, 1)
		s.roll.answers = answers
		go func() { answers <- ask(context.Background(), s.hub, bootstrap.Whereabouts) }()
	}
}

// deadline returns when the job's time is up.
func (j *Job) deadline() <-chan time.Time {
	if j.Timeout == 0 {
		return nil
	}
	return time.After(j.Timeout)
}

// timeUp leaves the ranks alone until they have said where they are.
func (s *supervisor) timeUp() {
	if s.ending.stage == running {
		s.roll.last = true
		s.callRoll()
	}
}

// endRoll prints the table of a roll call, and if the time is up, ends the job.
func (s *supervisor) endRoll(answers []bootstrap.Answer) {
	s.roll.answers = nil
	if !s.roll.last || s.ending.stage != running {
		s.output.remark("where the ranks are:\n" + s.table(answers))
		return
	}
	s.output.remark(fmt.Sprintf("where the ranks are at the timeout of %v:\n%s", s.job.Timeout, s.table(answers)))
	s.fates.failOutside(statusTimeout, fmt.Sprintf("job ended by its timeout of %v", s.job.Timeout))
	s.ending.interrupted = time.Now() // so neither a slow reader nor a silent host is waited for
	s.terminate()
}

// table has a row for the ranks of a host that are in one place.
func (s *supervisor) table(answers []bootstrap.Answer) string {
	type row struct{ host, place string }
	var rows []row
	ranks := map[row][]int{}
	for rank, a := range answers {
		r := row{s.fates.ranks[rank].host, s.whereIs(rank, a)}
		if ranks[r] == nil {
			rows = append(rows, r)
		}
		ranks[r] = append(ranks[r], rank)
	}
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "RANKS\tHOST\tWHERE")
	for _, r := range rows {
		fmt.Fprintf(table, "\n%s\t%s\t%s", ranklist.Column(ranks[r]), r.host, r.place)
	}
	_ = table.Flush() // a Builder takes everything
	return text.String()
}

func (s *supervisor) whereIs(rank int, a bootstrap.Answer) string {
	switch f := &s.fates.ranks[rank]; {
	case f.over:
		return f.end
	case !s.begun:
		return "has not been started: not all hosts are ready"
	case a.Standing == bootstrap.Absent:
		return "has not called Init"
	case a.Standing == bootstrap.Starting:
		return "in Init"
	case a.Standing == bootstrap.Left:
		return "has closed"
	case a.Standing == bootstrap.Silent:
		return fmt.Sprintf("does not answer within %v: it may be stopped", answerWait)
	}
	// The names of operators and types are the user's, and must not break the table.
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, fmt.Sprintf("%.*s", maxWhereabouts, a.Body))
}
