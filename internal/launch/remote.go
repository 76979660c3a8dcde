package launch

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"github.com/gompirun/gompi/internal/launch/mux"
)

// A remote stands in for the crew of a host that has an agent.
type remote struct {
	Host
	kit        *kit
	assignment *assignment
	orders     <-chan order
	tell       func(report)
	hubAddr    string
	output     *output

	control chan *mux.Stream
	joined  bool // the agent has been ready
}

// run starts the agent and attends to it until it has delivered all, or is lost, or ctx ends.
func (r *remote) run(ctx context.Context) {
	defer r.tell(report{Kind: reportPhase, Phase: delivered})
	c, err := startClient(r.Host, r.kit.timeout)
	if err != nil {
		r.lose(err.Error())
		return
	}
	defer context.AfterFunc(ctx, c.hangUp)()
	if err = r.kit.summon(c, r.isRemote()); err == nil {
		err = r.attend(c)
	}
	switch {
	case err == nil, ctx.Err() != nil:
		c.close()
	case errors.Is(err, mux.ErrSilent):
		r.lose(fmt.Sprintf("no word from it for %v", r.kit.timeout))
		c.end() // only now, or a later failure might count as the first
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, errClientExited):
		c.close()
		r.lose(c.lastWords())
	default:
		c.close()
		r.lose(err.Error() + c.quoteErrors())
	}
}

func (r *remote) lose(why string) {
	what := "cannot start on host "
	if r.joined {
		what = "lost host "
	}
	r.tell(report{Kind: reportLost, Text: what + r.Name + ": " + why})
}

func (r *remote) attend(c *client) error {
	r.control = make(chan *mux.Stream, 1)
	session := mux.New(c, c.stdin, r.kit.timeout, r.accept)
	defer session.Close()
	var control *mux.Stream
	select {
	case control = <-r.control:
	case <-session.Done():
		return session.Err()
	}
	go func() {
		to := gob.NewEncoder(control)
		for err := to.Encode(r.assignment); err == nil; {
			select {
			case o := <-r.orders:
				err = to.Encode(o)
			case <-session.Done():
				return
			}
		}
	}()
	for from := gob.NewDecoder(control); ; {
		var news report
		if err := from.Decode(&news); err != nil {
			return err
		}
		if news.Phase > delivered || (news.Kind == reportExit || news.Kind == reportNotStarted) && !r.has(news.Rank) {
			return errors.New("its agent sent a malformed report")
		}
		r.joined = r.joined || news.Phase >= ready
		r.tell(news)
		if news.Phase == delivered {
			return nil
		}
	}
}

func (r *remote) has(rank int) bool {
	_, ok := slices.BinarySearch(r.Ranks, rank)
	return ok
}

// accept serves a stream that the agent has opened.
func (r *remote) accept(label uint32, s *mux.Stream) {
	switch kind, number := splitLabel(label); {
	case kind == streamControl && len(r.control) == 0:
		r.control <- s
	case (kind == streamStdout || kind == streamStderr) && r.has(number):
		go receiveOutput(r.output.open(kind, number), s)
	case kind == streamStdin:
		go pour(s, os.Stdin)
	case kind == streamHub:
		go r.relayToHub(s)
	case kind == streamProgram && number < len(r.kit.originals):
		go sendFile(s, r.kit.originals[number].Path)
	default:
		go s.Close()
	}
}

func (r *remote) relayToHub(s *mux.Stream) {
	if conn, err := net.Dial("tcp", r.hubAddr); err == nil {
		splice(conn, s)
	} else {
		s.Close()
	}
}
