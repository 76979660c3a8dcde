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

// A remoteHost is the supervisor's end of the connection to one agent. It passes commands to the
// agent, and the agent's reports back.
type remoteHost struct {
	Host
	config     *agentConfig
	assignment *assignment
	commands   <-chan command
	sendReport func(report)
	hubAddr    string
	output     *output

	control  chan *mux.Stream
	wasReady bool // the agent has reached phaseReady
}

// run starts the agent and serves it until all its output has arrived, the host is lost, or ctx
// ends.
func (r *remoteHost) run(ctx context.Context) {
	defer r.sendReport(report{Kind: reportPhase, Phase: phaseOutputDone})
	sh, err := startRemoteShell(r.Host, r.config.timeout)
	if err != nil {
		r.reportLoss(err.Error())
		return
	}
	defer context.AfterFunc(ctx, sh.closePipes)()
	if err = r.config.startAgent(sh, r.isRemote()); err == nil {
		err = r.serveAgent(sh)
	}
	switch {
	case err == nil, ctx.Err() != nil:
		sh.close()
	case errors.Is(err, mux.ErrTimeout):
		r.reportLoss(fmt.Sprintf("no word from it for %v", r.config.timeout))
		sh.kill() // after the report, since this takes time and another failure might be reported first
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, errShellExited):
		sh.close()
		r.reportLoss(sh.describeEnd())
	default:
		sh.close()
		r.reportLoss(err.Error() + sh.quoteErrors())
	}
}

func (r *remoteHost) reportLoss(why string) {
	what := "cannot start on host "
	if r.wasReady {
		what = "lost host "
	}
	r.sendReport(report{Kind: reportLost, Text: what + r.Name + ": " + why})
}

// serveAgent sends the assignment and the commands, and passes reports on until the last one.
func (r *remoteHost) serveAgent(sh *remoteShell) error {
	r.control = make(chan *mux.Stream, 1)
	session := mux.New(sh, sh.stdin, r.config.timeout, r.accept)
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
			case cmd := <-r.commands:
				err = to.Encode(cmd)
			case <-session.Done():
				return
			}
		}
	}()
	for from := gob.NewDecoder(control); ; {
		var rep report
		if err := from.Decode(&rep); err != nil {
			return err
		}
		if rep.Phase > phaseOutputDone || (rep.Kind == reportExit || rep.Kind == reportNotStarted) && !r.has(rep.Rank) {
			return errors.New("its agent sent a malformed report")
		}
		if rep.Phase == phaseReady && r.assignment.MPS && !rep.MPS {
			return errors.New("its gompirun is too old for --mps: install the same release, or use --stage")
		}
		r.wasReady = r.wasReady || rep.Phase >= phaseReady
		r.sendReport(rep)
		if rep.Phase == phaseOutputDone {
			return nil
		}
	}
}

func (r *remoteHost) has(rank int) bool {
	_, ok := slices.BinarySearch(r.Ranks, rank)
	return ok
}

// accept serves a stream that the agent has opened.
func (r *remoteHost) accept(label uint32, s *mux.Stream) {
	switch kind, number := splitLabel(label); {
	case kind == streamControl && len(r.control) == 0:
		r.control <- s
	case (kind == streamStdout || kind == streamStderr) && r.has(number):
		go receiveOutput(r.output.open(kind, number), s)
	case kind == streamStdin:
		go copyAndClose(s, os.Stdin)
	case kind == streamHub:
		go r.proxyToHub(s)
	case kind == streamProgram && number < len(r.config.programs):
		go sendFile(s, r.config.programs[number].Path)
	default:
		go s.Close()
	}
}

func (r *remoteHost) proxyToHub(s *mux.Stream) {
	if conn, err := net.Dial("tcp", r.hubAddr); err == nil {
		splice(conn, s)
	} else {
		s.Close()
	}
}
