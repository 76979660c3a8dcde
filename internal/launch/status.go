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
	// maxStatusText bounds the characters shown of an answer.
	maxStatusText = 1000
)

// statusQuery is the supervisor's asking where the ranks are.
type statusQuery struct {
	answers   chan []bootstrap.Answer // nil unless it is under way
	atTimeout bool                    // the job's time is up, and it ends with the table
}

func queryRanks(ctx context.Context, hub *bootstrap.Hub, t bootstrap.Topic) []bootstrap.Answer {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	return hub.Query(ctx, t)
}

// queryStatus begins a roll call in the background, unless one is under way.
func (s *supervisor) queryStatus() {
	if s.query.answers == nil {
		answers := make(chan []bootstrap.Answer, 1)
		s.query.answers = answers
		go func() { answers <- queryRanks(context.Background(), s.hub, bootstrap.Whereabouts) }()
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
	if s.shutdown.step == stepNone {
		s.query.atTimeout = true
		s.queryStatus()
	}
}

// printStatus prints the table of a roll call, and if the time is up, ends the job.
func (s *supervisor) printStatus(answers []bootstrap.Answer) {
	s.query.answers = nil
	if !s.query.atTimeout || s.shutdown.step != stepNone {
		s.output.printAsync("where the ranks are:\n" + s.statusTable(answers))
		return
	}
	s.output.printAsync(fmt.Sprintf("where the ranks are at the timeout of %v:\n%s", s.job.Timeout, s.statusTable(answers)))
	s.states.failExternal(exitTimeout, fmt.Sprintf("job ended by its timeout of %v", s.job.Timeout))
	s.shutdown.interrupted = time.Now() // so neither a slow reader nor a silent host is waited for
	s.terminate()
}

// statusTable has a row for the ranks of a host that are in one place.
func (s *supervisor) statusTable(answers []bootstrap.Answer) string {
	type row struct{ host, place string }
	var rows []row
	ranks := map[row][]int{}
	for rank, a := range answers {
		r := row{s.states.ranks[rank].host, s.statusOf(rank, a)}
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
	// The names of operators and types are the user's, and must not break the table.
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, fmt.Sprintf("%.*s", maxStatusText, a.Body))
}
