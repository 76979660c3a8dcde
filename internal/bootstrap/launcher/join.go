package launcher

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/limits"
)

const (
	// usualSkew is how far apart ranks that were started together normally call Init.
	usualSkew = time.Second
	// dialTimeout limits one attempt to reach the hub. Its addresses are then looked up again.
	dialTimeout = 10 * time.Second
	// A rank that waits for rank 0 pauses for a quarter of the time that it has waited, within
	// these bounds.
	minPause = time.Millisecond
	maxPause = 500 * time.Millisecond
)

// startHub starts the hub in this rank, joins it, and returns the Contact for the other ranks.
func (s *Session) startHub(ctx context.Context, b netauth.Binding, secret netauth.Secret) (bootstrap.Contact, error) {
	if err := checkDescriptors(s.place.Size); err != nil {
		return bootstrap.Contact{}, err
	}
	l, addrs, err := s.listen(b)
	if err != nil {
		return bootstrap.Contact{}, fmt.Errorf("rank 0 opening the port for start-up: %w", err)
	}
	s.hub = bootstrap.NewRank0Hub(netauth.LogLimit(l, s.opts.Logger), bootstrap.Identity{Size: s.place.Size, Secret: secret})
	err = s.joinHub(ctx, bootstrap.Contact{Secret: secret, Addrs: []netip.AddrPort{l.Local}})
	return bootstrap.Contact{Secret: secret, Addrs: addrs}, err
}

// listen opens a port for all other ranks, and returns the addresses to give them.
func (s *Session) listen(b netauth.Binding) (l *netauth.Listener, addrs []netip.AddrPort, err error) {
	if s.place.oneHost {
		if l, err = b.ListenLoopback(); err == nil {
			addrs = []netip.AddrPort{l.Local}
		}
	} else if l, err = b.ListenExternal(); err == nil {
		addrs = l.Addrs
	}
	return l, addrs, err
}

func checkDescriptors(size int) error {
	const spare = 32
	var files syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files) == nil && files.Cur < uint64(size+spare) {
		return fmt.Errorf("rank 0 needs %d open files to start %d ranks, and the limit is %d: raise it with ulimit -n", size+spare, size, files.Cur)
	}
	return nil
}

// joinHub joins the hub at the given Contact. Between hosts it always uses TLS, because the ranks
// cannot compare their TLS settings until they have joined.
func (s *Session) joinHub(ctx context.Context, contact bootstrap.Contact) (err error) {
	dialer := bootstrap.Dialer{Target: netauth.Target{Addrs: contact.Addrs, TLS: !s.place.oneHost, Timeout: dialTimeout}, HubInRank0: true}
	dialer.Listen = func() (net.Listener, []netip.AddrPort, error) { return s.listen(s.opts.Binding) }
	s.Secret = contact.Secret
	s.Client, err = dialer.Join(ctx, bootstrap.Identity{Rank: s.place.Rank, Size: s.place.Size, Secret: contact.Secret})
	return err
}

// An attempt is the result of one try at joining the hub in rank 0.
type attempt struct {
	err   error // nil if the rank has joined
	retry bool  // err may only mean that rank 0 is late
}

func retryAfter(err error) attempt { return attempt{err: err, retry: true} }

// retryIfUnreachable classifies the result of joining. A hub that could not be reached is worth
// another try, unless a limit of this process is the cause, or the error wraps one of the final errors.
func retryIfUnreachable(err error, final ...error) attempt {
	unreachable, ok := errors.AsType[*netauth.UnreachableError](err)
	if ok && !limits.Reached(err) && !slices.ContainsFunc(final, func(f error) bool { return errors.Is(err, f) }) {
		return retryAfter(unreachable)
	}
	return attempt{err: err}
}

// awaitRankZero calls try, with pauses, until it no longer asks for a retry or ctx ends. Closing
// wake cuts one pause short.
func (s *Session) awaitRankZero(ctx context.Context, wake <-chan struct{}, try func() attempt) error {
	began, warned := time.Now(), s.place.Rank != 1 // only rank 1 logs the wait
	checked := s.place.oneHost || s.opts.Binding.Interfaces.IsDefault()
	var last error
	for ctx.Err() == nil {
		a := try()
		if !a.retry {
			if a.err == nil || !errors.Is(a.err, ctx.Err()) || errors.As(a.err, new(*bootstrap.MissingError)) {
				return a.err
			}
			break
		}
		if last == nil || ctx.Err() == nil { // an attempt that ctx has cut short says less than an earlier one
			last = a.err
		}
		// If the interface setting matches nothing here, it has most likely kept rank 0 from
		// listening too.
		if !checked && time.Since(began) >= usualSkew {
			if err := s.opts.Binding.Interfaces.Check(); err != nil {
				return err
			}
			checked = true
		}
		if !warned && time.Since(began) >= s.opts.Stall {
			warned = true
			s.opts.Logger.Warn("Init is waiting for rank 0", "cause", last)
		}
		select {
		case <-time.After(min(max(time.Since(began)/4, minPause), maxPause)):
		case <-wake:
			wake = nil
		case <-ctx.Done():
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	last = cmp.Or(last, errors.New("it did not answer"))
	return fmt.Errorf("%w: %s", &bootstrap.MissingError{Ranks: []int{0}}, last.Error())
}

// joinByAddress joins at an address of rank 0 that all ranks were given. Rank 0 uses only the port,
// since on its own host the name may resolve differently, or not yet at all.
func (s *Session) joinByAddress(ctx context.Context, addr string, secret netauth.Secret) error {
	s.opts.Logger.Debug("joining at an address", "address", addr)
	host, port, _ := netauth.SplitAddress(addr)
	if s.place.Rank == 0 {
		b := netauth.Binding{Ports: netauth.Ports{First: port, Last: port}}
		if ip, _ := netip.ParseAddr(host); ip.IsLoopback() {
			b.Interfaces = netauth.Only(ip)
		} else if !isLoopback(addr) {
			b.Interfaces, s.place.oneHost = s.opts.Binding.Interfaces, false
		}
		_, err := s.startHub(ctx, b, secret)
		return err
	}
	s.place.oneHost = isLoopback(addr)
	return s.awaitRankZero(ctx, nil, func() attempt {
		addrs, err := netauth.Resolve(ctx, addr)
		if errors.As(err, new(*net.DNSError)) {
			return retryAfter(err)
		} else if err != nil {
			return attempt{err: err}
		}
		return retryIfUnreachable(s.joinHub(ctx, bootstrap.Contact{Secret: secret, Addrs: addrs}), netauth.ErrVersion, netauth.ErrWrongSecret)
	})
}

// joinByFile joins through the rendezvous file, which rank 0 writes and the other ranks wait for.
func (s *Session) joinByFile(ctx context.Context) error {
	file, err := newRendezvousFile(s.opts.RendezvousDir, s.place)
	if err != nil {
		return fmt.Errorf("%w: %s", err, fileFix)
	}
	s.opts.Logger.Debug("joining through a file", "file", file)
	if s.place.Rank > 0 {
		return s.awaitRankZero(ctx, nil, func() attempt { return s.tryFile(ctx, file) })
	}
	contact, err := s.startHub(ctx, s.opts.Binding, netauth.NewSecret())
	if err != nil {
		return err
	}
	if err := file.write(contact); err != nil {
		return fmt.Errorf("the ranks have no way to share a secret: %w: %s", err, fileFix)
	}
	s.file, s.joinedBy = file, file
	return nil
}

// tryFile makes one attempt to join through the file. If the hub that the file names cannot be
// reached, an earlier job may have left the file behind, so the attempt is to be repeated.
func (s *Session) tryFile(ctx context.Context, file rendezvousFile) attempt {
	contact, found, err := file.read()
	switch {
	case err != nil:
		return attempt{err: err}
	case !found && s.place.oneHost:
		return retryAfter(fmt.Errorf("it has not written %s", file))
	case !found:
		return retryAfter(fmt.Errorf("it has not written %s, or this host does not share that directory; in that case the ranks have no way to share a secret: %s", file, fileFix))
	}
	s.joinedBy = file
	return retryIfUnreachable(s.joinHub(ctx, contact), netauth.ErrVersion)
}

// MissingRankHint returns a hint to append to a message about missing ranks: they may be unable to read the
// rendezvous file. It is empty unless the job uses such a file on several hosts.
func (s *Session) MissingRankHint() string {
	if s.place.oneHost || s.joinedBy == "" {
		return ""
	}
	return fmt.Sprintf(" (a rank that cannot read %s counts as missing: %s)", s.joinedBy, fileFix)
}

// AddMissingRankHint appends the hint about the rendezvous file to rank 0's error about ranks that never
// joined. It returns any other error unchanged.
func (s *Session) AddMissingRankHint(err error) error {
	if missing, ok := errors.AsType[*bootstrap.MissingError](err); ok && !missing.Stuck && s.place.Rank == 0 {
		return fmt.Errorf("%w%s", err, s.MissingRankHint())
	}
	return err
}
