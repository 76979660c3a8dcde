package launcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/bootstrap/launcher/pmi"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
)

const contactKey = "gompi"

// pmiBarrier is a rank's part in the barrier.
type pmiBarrier struct {
	client *pmi.Client
	cancel context.CancelFunc
	done   chan struct{} // closed when the barrier has ended; until then it has the client
	err    error
}

// joinByPMI passes the invitation through PMI. That takes a barrier, which does not say whom
// it waits for. So when it is slow, the ranks also meet through a file, and the hub can tell.
func (s *Session) joinByPMI(ctx context.Context) error {
	client, err := pmi.Open(ctx, s.place.pmiFD)
	if err != nil {
		return err
	}
	s.place.jobID = client.Job()
	var v bootstrap.Contact
	if s.place.Rank == 0 {
		if v, err = s.startHub(ctx, s.opts.Binding, netauth.NewSecret()); err == nil {
			err = client.Put(ctx, contactKey, v.Encode())
		}
		if err != nil {
			client.Close()
			return err
		}
	}
	s.pmi = enterBarrier(client)
	file, noFile := newRendezvousFile(s.opts.RendezvousDir, s.place)
	slow := s.pmi.isSlow(ctx)
	switch {
	case s.place.Rank > 0:
		return s.awaitContact(ctx, file)
	case !slow:
		return s.pmi.err
	case noFile == nil && file.write(v) == nil:
		s.file, s.joinedBy = file, file
		return nil
	}
	select {
	case <-s.pmi.done:
		return s.pmi.err
	case <-ctx.Done():
		return unknownRanksError(ctx)
	}
}

func enterBarrier(client *pmi.Client) *pmiBarrier {
	ctx, cancel := context.WithCancel(context.Background())
	m := &pmiBarrier{client: client, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(m.done)
		m.err = client.Barrier(ctx)
	}()
	return m
}

// isSlow waits a little for the barrier, and reports whether that was in vain.
func (m *pmiBarrier) isSlow(ctx context.Context) bool {
	limit := usualSkew
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/4)
	}
	select {
	case <-m.done:
		return false
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return true
}

// awaitContact joins by the invitation from PMI, or from the file, if there can be one.
func (s *Session) awaitContact(ctx context.Context, file rendezvousFile) error {
	waiting := errors.New("the PMI barrier has not ended, so some rank has not called Init")
	gotContact := false
	err := s.awaitRankZero(ctx, s.pmi.done, func() attempt {
		select {
		case <-s.pmi.done:
			gotContact = true
			return attempt{err: s.joinWithPMIContact(ctx)}
		default:
		}
		if v, found, err := file.read(); file != "" && found && err == nil {
			if a := retryIfUnreachable(s.joinHub(ctx, v)); !a.retry {
				gotContact, s.joinedBy = true, file
				return a
			}
		}
		return retryAfter(waiting)
	})
	switch {
	case gotContact || errors.Is(err, context.Canceled):
		return err
	case file == "":
		return unknownRanksError(ctx)
	case s.place.oneHost:
		return err
	}
	return fmt.Errorf("%w (if this host does not share %s with that of rank 0, it may be another)", err, file)
}

func (s *Session) joinWithPMIContact(ctx context.Context) error {
	if s.pmi.err != nil {
		return s.pmi.err
	}
	text, err := s.pmi.client.Get(ctx, contactKey)
	if err != nil {
		return err
	}
	v, err := bootstrap.ParseContact(text)
	if err != nil {
		return err
	}
	if err := s.joinHub(ctx, v); err != nil {
		return fmt.Errorf("reaching rank 0: %w", err)
	}
	return nil
}

func unknownRanksError(ctx context.Context) error {
	return fmt.Errorf("not all ranks called Init, and PMI cannot tell which did not: set %s to a directory that all hosts share to have them named: %w",
		settings.RendezvousDir.Variable(), ctx.Err())
}

// finish takes leave of the launcher. All ranks have joined, so the barrier is about to end.
func (m *pmiBarrier) finish(ctx context.Context) error {
	defer m.close()
	select {
	case <-m.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.err != nil {
		return m.err
	}
	return m.client.Finalize(ctx)
}

func (m *pmiBarrier) close() {
	m.cancel()
	<-m.done
	m.client.Close()
}
