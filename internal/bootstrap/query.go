package bootstrap

import (
	"context"

	"github.com/gompirun/gompi/internal/wire"
)

// Topic is what a launcher can ask its ranks about. The values are part of the protocol.
type Topic uint8

// The topics.
const (
	Whereabouts Topic = iota // text
	Metrics                  // an encoded meter.Reading
	topics
)

// maxAnswer bounds a rank's answer. A longer one is cut.
const maxAnswer = 128 << 10

// An Answer is what came of asking one rank.
type Answer struct {
	State RankState
	Body  []byte // of a rank that has Answered; callers share it, and must not change it
}

// RankState is how a rank stands with the hub.
type RankState uint8

// The standings.
const (
	NoAnswer  RankState = iota // it is connected, and has not answered in time
	NotJoined                  // it has not joined
	Starting                   // it has joined, and has nothing to say yet
	Answered
	Left // it has hung up or exited
)

// An query is a question on its way. A rank has at most one for each topic, which later
// askers share, so that nothing piles up for a rank that is stopped.
type query struct {
	done   chan struct{} // closed once answer is set
	answer Answer
}

// WantMetrics has the ranks that join from now on count their calls.
func (h *Hub) WantMetrics() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.welcome = []byte{1}
}

// Query asks all ranks at once, and returns their answers by rank when all are there or ctx ends.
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
			if m.queries[t] == nil {
				m.queries[t] = &query{done: make(chan struct{})}
				h.send(rank, newMessage(kindQuery, []byte{byte(t)}).Encode())
			}
			open[rank] = m.queries[t]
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

// finishQuery ends an inquiry, and reports whether there was one. The caller holds the hub's lock.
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

// AnswerWith has the launcher's questions answered by f, whose result is not empty. Until
// then the rank is Starting. Close does not wait for a call of f.
func (c *Client) AnswerWith(f func(Topic) []byte) { c.answerer.Store(&f) }

// handleQuery answers a kindAsk in the background, so that a slow answer holds up no Abort.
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
