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

// A pmiBarrier is a PMI barrier that runs in the background.
type pmiBarrier struct {
	client *pmi.Client
	cancel context.CancelFunc
	done   chan struct{} // closed when the barrier has ended; nothing else may use client before
	err    error
}

// joinByPMI passes the hub's Contact through PMI. That needs a PMI barrier, which cannot say which
// ranks it is waiting for. So if the barrier is slow, the ranks also try to join through the
// rendezvous file, and the hub can then name the missing ones.
func (s *Session) joinByPMI(ctx context.Context) error {
	client, err := pmi.Open(ctx, s.place.pmiFD)
	if err != nil {
		return err
	}
	s.place.jobID = client.Job()
	var contact bootstrap.Contact
	if s.place.Rank == 0 {
		if contact, err = s.startHub(ctx, s.opts.Binding, netauth.NewSecret()); err == nil {
			err = client.Put(ctx, contactKey, contact.Encode())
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
	case noFile == nil && file.write(contact) == nil:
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
	b := &pmiBarrier{client: client, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(b.done)
		b.err = client.Barrier(ctx)
	}()
	return b
}

// isSlow waits a short time for the barrier, and reports whether it is still not done.
func (b *pmiBarrier) isSlow(ctx context.Context) bool {
	limit := usualSkew
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/4)
	}
	select {
	case <-b.done:
		return false
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return true
}

// awaitContact joins with the Contact from PMI or from the file, whichever comes first. The file's
// path is empty if there is no directory for it.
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
		if contact, found, err := file.read(); file != "" && found && err == nil {
			if a := retryIfUnreachable(s.joinHub(ctx, contact)); !a.retry {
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
	return fmt.Errorf("%w (if this host does not share %s with the host of rank 0, the missing rank may be a different one)", err, file)
}

func (s *Session) joinWithPMIContact(ctx context.Context) error {
	if s.pmi.err != nil {
		return s.pmi.err
	}
	text, err := s.pmi.client.Get(ctx, contactKey)
	if err != nil {
		return err
	}
	contact, err := bootstrap.ParseContact(text)
	if err != nil {
		return err
	}
	if err := s.joinHub(ctx, contact); err != nil {
		return fmt.Errorf("reaching rank 0: %w", err)
	}
	return nil
}

func unknownRanksError(ctx context.Context) error {
	return fmt.Errorf("not all ranks called Init, and PMI cannot tell which did not: set %s to a directory that all hosts share to have them named: %w",
		settings.RendezvousDir.Variable(), ctx.Err())
}

// finish waits for the barrier and finalizes PMI. All ranks have joined, so the wait is short.
func (b *pmiBarrier) finish(ctx context.Context) error {
	defer b.close()
	select {
	case <-b.done:
	case <-ctx.Done():
		return ctx.Err()
	}
	if b.err != nil {
		return b.err
	}
	return b.client.Finalize(ctx)
}

func (b *pmiBarrier) close() {
	b.cancel()
	<-b.done
	b.client.Close()
}
