package bootstrap

import (
	"context"

	"github.com/gompirun/gompi/internal/wire"
)

// A Topic is something that gompirun can ask its ranks about. The values are part of the protocol.
type Topic uint8

// The topics.
const (
	Status  Topic = iota // what the rank is doing, as text; see also Histories
	Metrics              // an encoded meter.Reading
	topics
)

// maxAnswer bounds a rank's answer. A longer one is cut.
const maxAnswer = 128 << 10

// An Answer is the result of querying one rank.
type Answer struct {
	State RankState
	Body  []byte // set if State is Answered; callers share it, and must not change it
}

// RankState says whether a rank has answered a query, and if not, why.
type RankState uint8

// The states of a rank.
const (
	NoAnswer  RankState = iota // it is connected, and has not answered in time
	NotJoined                  // it has not joined
	Starting                   // it has joined, and has not finished Init
	Answered
	Left // it has disconnected or exited
)

// A query is a question that a rank has not answered yet. A rank has at most one for each topic,
// which later calls of Query share, so that messages do not pile up for a stopped rank.
type query struct {
	done   chan struct{} // closed once answer is set
	answer Answer
}

// WantMetrics tells the ranks that join from now on to count their calls.
func (h *Hub) WantMetrics() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.welcome = []byte{1}
}

// Query asks all ranks at once. It returns their answers, indexed by rank, when all have arrived or
// ctx ends.
func (h *Hub) Query(ctx context.Context, t Topic) []Answer {
	answers, open := make([]Answer, len(h.members)), make([]*query, len(h.members))
	h.mu.Lock()
	for rank := range h.members {
		switch m := &h.members[rank]; {
		case m.exited || m.disconnected:
			answers[rank].State = Left
		case m.conn == nil:
			answers[rank].State = NotJoined
		default:
			open[rank] = h.ask(rank, t)
		}
	}
	h.mu.Unlock()
	for _, q := range open {
		if q != nil {
			select {
			case <-q.done:
			case <-ctx.Done():
			}
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for rank, q := range open {
		if q != nil {
			answers[rank] = q.answer
		}
	}
	return answers
}

// ask returns the open query of a rank that is connected, and sends one if there is none. The caller holds h.mu.
func (h *Hub) ask(rank int, t Topic) *query {
	m := &h.members[rank]
	if m.queries[t] == nil {
		m.queries[t] = &query{done: make(chan struct{})}
		h.send(rank, newMessage(kindQuery, []byte{byte(t)}).Encode())
	}
	return m.queries[t]
}

// handleAnswer acts on the body of a kindAnswer.
func (h *Hub) handleAnswer(rank int, body []byte) error {
	t, a := Topic(body[0]), Answer{State: Starting}
	if len(body) > 1 {
		a = Answer{Answered, body[1:]}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if t >= topics || !h.members[rank].finishQuery(t, a) {
		return wire.ErrMalformed
	}
	return nil
}

// finishQuery completes the open query on a topic, and reports whether there was one. The caller
// holds the hub's lock.
func (m *member) finishQuery(t Topic, a Answer) bool {
	q := m.queries[t]
	if q != nil {
		q.answer, m.queries[t] = a, nil
		close(q.done)
	}
	return q != nil
}

// disconnect notes the end of a member's connection. The caller holds the hub's lock.
func (m *member) disconnect() {
	m.disconnected = true
	for t := range topics {
		m.finishQuery(t, Answer{State: Left})
	}
}

// MetricsWanted reports whether the launcher is going to ask for Metrics.
func (c *Client) MetricsWanted() bool { return c.metricsWanted }

// SetQueryHandler sets the function that answers the launcher's queries. Its result must not be empty.
// Until it is set, the rank's state is Starting. Close does not wait for a call of f.
func (c *Client) SetQueryHandler(f func(Topic) []byte) { c.answerer.Store(&f) }

// handleQuery answers a kindQuery in the background, so that a slow answer does not delay an Abort.
func (c *Client) handleQuery(t Topic) error {
	if t >= topics || c.answering[t].Swap(true) {
		return wire.ErrMalformed
	}
	go func() {
		body := []byte{byte(t)}
		if f := c.answerer.Load(); f != nil {
			answer := (*f)(t)
			body = append(body, answer[:min(len(answer), maxAnswer)]...)
		}
		c.answering[t].Store(false)
		_, _ = c.conn.Write(newMessage(kindAnswer, body).Encode()) // receive notices a lost hub
	}()
	return nil
}
