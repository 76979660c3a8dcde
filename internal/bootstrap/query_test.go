package bootstrap

import (
	"bytes"
	"errors"
	"net"
	"reflect"
	"sync/atomic"
	"testing"

	"github.com/gompirun/gompi/internal/wire"
)

func TestQueryTellsRanksApart(t *testing.T) {
	h := startHub(t, 5)
	before := join(t, h.Identity(0))
	h.WantMetrics()
	after := join(t, h.Identity(1))
	if before.MetricsWanted() || !after.MetricsWanted() {
		t.Errorf("metrics are wanted of rank 0: %v, and of rank 1: %v", before.MetricsWanted(), after.MetricsWanted())
	}
	after.SetQueryHandler(func(about Topic) []byte { return []byte{'a' + byte(about)} })
	join(t, h.Identity(2)).Close()
	h.Exited(3)
	for about, body := range map[Topic]string{Status: "a", Metrics: "b"} {
		want := []Answer{{State: Starting}, {Answered, []byte(body)}, {State: Left}, {State: Left}, {State: NotJoined}}
		if got := h.Query(t.Context(), about); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestASilentRankIsAskedOnce(t *testing.T) {
	h := startHub(t, 1)
	c, resume := join(t, h.Identity(0)), make(chan struct{})
	var asked atomic.Int32
	c.SetQueryHandler(func(Topic) []byte {
		asked.Add(1)
		<-resume
		return make([]byte, 2*maxAnswer)
	})
	for range 10 {
		if got := h.Query(expired(t), Metrics)[0]; got.State != NoAnswer {
			t.Errorf("got %v", got)
		}
	}
	if _, err := c.Allgather(t.Context(), nil); err != nil {
		t.Errorf("the question is in the way: %v", err)
	}
	close(resume)
	if got := h.Query(t.Context(), Metrics)[0]; got.State != Answered || len(got.Body) != maxAnswer || asked.Load() > 2 {
		t.Errorf("state %d and %d bytes, after %d questions", got.State, len(got.Body), asked.Load())
	}
}

// FuzzQueries gives a message to a hub that has asked for Metrics, and to a rank.
func FuzzQueries(f *testing.F) {
	for _, k := range []kind{kindQuery, kindAnswer} {
		for _, body := range []string{"", "\x00", "\x01", "\x01{}", "\x02", "\xff"} {
			f.Add(newMessage(k, []byte(body)).Encode())
		}
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		if m, err := wire.Read(bytes.NewReader(input), fromRank); err == nil && m.Kind == kindAnswer {
			q := &query{done: make(chan struct{})}
			h := &Hub{members: []member{{queries: [topics]*query{Metrics: q}}}}
			err := h.handleMessage(nil, 0, m)
			if wanted := Topic(m.Body[0]) == Metrics; wanted != (err == nil) || wanted && !bytes.Equal(q.answer.Body, m.Body[1:]) {
				t.Errorf("%v gave %v, %v", m, q.answer, err)
			}
			if err := h.handleMessage(nil, 0, m); !errors.Is(err, wire.ErrMalformed) {
				t.Errorf("a second answer gave %v", err)
			}
		}
		if m, err := wire.Read(bytes.NewReader(input), fromHub(1)); err == nil && m.Kind == kindQuery {
			hub, rank := net.Pipe()
			defer hub.Close()
			about := Topic(m.Body[0])
			if err := (&Client{conn: rank}).handleQuery(about); (err == nil) != (about < topics) {
				t.Fatalf("topic %d gave %v", about, err)
			} else if err != nil {
				return
			}
			if got, err := wire.Read(hub, fromRank); err != nil || got.Kind != kindAnswer || !bytes.Equal(got.Body, m.Body) {
				t.Errorf("%v was answered with %v, %v", m, got, err)
			}
		}
	})
}
