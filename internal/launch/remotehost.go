package launch

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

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
	dialBack   *dialBack // nil if Command carries the standard streams
	warnings   *startWarnings

	control  chan *mux.Stream
	wasReady bool // the agent has reached phaseReady
}

// run starts the agent and serves it until all its output has arrived, the host is lost, or ctx
// ends.
func (r *remoteHost) run(ctx context.Context) {
	defer r.sendReport(report{Kind: reportPhase, Phase: phaseOutputDone})
	for giveUp := time.Now().Add(r.config.startTimeout); ; {
		refusal := r.try(ctx)
		if r.dialBack != nil {
			r.dialBack.settled()
		}
		switch {
		case refusal == "", ctx.Err() != nil:
			return
		case r.Fallback != nil:
			r.warnOnce(&r.warnings.fallback, "using "+filepath.Base(r.Fallback[0])+", so the scheduler may not account for the ranks, since "+refusal)
			r.Command, r.Fallback, r.dialBack = r.Fallback, nil, nil
		case r.Booting && notUpYet.MatchString(refusal) && time.Until(giveUp) > bootingPause:
			r.warnOnce(&r.warnings.booting, fmt.Sprintf("waiting up to %v for the host, since %s", r.config.startTimeout, refusal))
			select {
			case <-time.After(bootingPause):
			case <-ctx.Done():
				return
			}
		default:
			r.reportLoss(refusal)
			return
		}
	}
}

// bootingPause is the time between attempts to reach a host that is not up yet.
const bootingPause = time.Second

// notUpYet matches what OpenSSH says of a host without a name, a route or a server.
var notUpYet = regexp.MustCompile(`Could not resolve hostname|connect to host|_exchange_identification`)

// startWarnings limits each kind of warning to one host of a job, since the cause is the same on all.
type startWarnings struct{ fallback, booting sync.Once }

func (r *remoteHost) warnOnce(once *sync.Once, text string) {
	once.Do(func() { r.sendReport(report{Kind: reportWarning, Text: text}) })
}

// try runs the remote shell once, and serves the agent that it starts. If the shell ends before the
// host has answered, try returns how. It reports every other failure itself.
func (r *remoteHost) try(ctx context.Context) (refusal string) {
	sh, err := startRemoteShell(r.Host, r.dialBack, r.config)
	if err != nil {
		return err.Error()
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
		if !sh.answered.Load() {
			return sh.describeEnd()
		}
		r.reportLoss(sh.describeEnd())
	default:
		sh.close()
		r.reportLoss(err.Error() + sh.quoteErrors())
	}
	return ""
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
