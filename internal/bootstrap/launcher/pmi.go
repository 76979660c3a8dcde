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

const invitationKey = "gompi"

// pmiMeeting is a rank's part in the barrier.
type pmiMeeting struct {
	client *pmi.Client
	cancel context.CancelFunc
	passed chan struct{} // closed when the barrier has ended; until then it has the client
	err    error
}

// meetByPMI passes the invitation through PMI. That takes a barrier, which does not say whom
// it waits for. So when it is slow, the ranks also meet through a file, and the hub can tell.
func (s *Session) meetByPMI(ctx context.Context) error {
	client, err := pmi.Open(ctx, s.place.pmiFD)
	if err != nil {
		return err
	}
	s.place.job = client.Job()
	var v bootstrap.Invitation
	if s.place.Rank == 0 {
		if v, err = s.host(ctx, s.opts.Binding, netauth.NewSecret()); err == nil {
			err = client.Put(ctx, invitationKey, v.Encode())
		}
		if err != nil {
			client.Close()
			return err
		}
	}
	s.pmi = enterBarrier(client)
	file, noFile := newRendezvous(s.opts.RendezvousDir, s.place)
	slow := s.pmi.isSlow(ctx)
	switch {
	case s.place.Rank > 0:
		return s.awaitInvitation(ctx, file)
	case !slow:
		return s.pmi.err
	case noFile == nil && file.write(v) == nil:
		s.file, s.joinedBy = file, file
		return nil
	}
	select {
	case <-s.pmi.passed:
		return s.pmi.err
	case <-ctx.Done():
		return errUnnamed(ctx)
	}
}

func enterBarrier(client *pmi.Client) *pmiMeeting {
	ctx, cancel := context.WithCancel(context.Background())
	m := &pmiMeeting{client: client, cancel: cancel, passed: make(chan struct{})}
	go func() {
		defer close(m.passed)
		m.err = client.Barrier(ctx)
	}()
	return m
}

// isSlow waits a little for the barrier, and reports whether that was in vain.
func (m *pmiMeeting) isSlow(ctx context.Context) bool {
	patience := usualWait
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/4)
	}
	select {
	case <-m.passed:
		return false
	case <-time.After(patience):
	case <-ctx.Done():
	}
	return true
}

// awaitInvitation joins by the invitation from PMI, or from the file, if there can be one.
func (s *Session) awaitInvitation(ctx context.Context, file rendezvous) error {
	waiting := errors.New("the PMI barrier has not ended, so some rank has not called Init")
	invited := false
	err := s.awaitRankZero(ctx, s.pmi.passed, func() attempt {
		select {
		case <-s.pmi.passed:
			invited = true
			return attempt{err: s.acceptFromPMI(ctx)}
		default:
		}
		if v, found, err := file.read(); file != "" && found && err == nil {
			if a := retryIfUnreachable(s.accept(ctx, v)); !a.retry {
				invited, s.joinedBy = true, file
				return a
			}
		}
		return retryAfter(waiting)
	})
	switch {
	case invited || errors.Is(err, context.Canceled):
		return err
	case file == "":
		return errUnnamed(ctx)
	case s.place.oneHost:
		return err
	}
	return fmt.Errorf("%w (if this host does not share %s with that of rank 0, it may be another)", err, file)
}

func (s *Session) acceptFromPMI(ctx context.Context) error {
	if s.pmi.err != nil {
		return s.pmi.err
	}
	text, err := s.pmi.client.Get(ctx, invitationKey)
	if err != nil {
		return err
	}
	v, err := bootstrap.ParseInvitation(text)
	if err != nil {
		return err
	}
	if err := s.accept(ctx, v); err != nil {
		return fmt.Errorf("reaching rank 0: %w", err)
	}
	return nil
}

func errUnnamed(ctx context.Context) error {
	return fmt.Errorf("not all ranks called Init, and PMI cannot tell which did not: set %s to a directory that all hosts share to have them named: %w",
		settings.RendezvousDir.Variable(), ctx.Err())
}

// finish takes leave of the launcher. All ranks have joined, so the barrier is about to end.
func (m *pmiMeeting) finish(ctx context.Context) error {
	defer m.close()
	select {
	case <-m.passed:
	case <-ctx.Done():
		return ctx.Err()
	}
	if m.err != nil {
		return m.err
	}
	return m.client.Finalize(ctx)
}

func (m *pmiMeeting) close() {
	m.cancel()
	<-m.passed
	m.client.Close()
}
