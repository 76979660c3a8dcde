package netauth

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gompirun/gompi/internal/sys/limits"
)

// Target says how to reach a listener.
type Target struct {
	Addrs []netip.AddrPort // some may lead nowhere, or to another process
	TLS   bool
	// Timeout, if not zero, limits the time for connecting and for the handshakes.
	Timeout time.Duration
}

// ErrTimeout is the error of an address that did not complete the handshake in time.
var ErrTimeout = errors.New("no answer")

// UnreachableError says what was wrong with each address of a Target.
type UnreachableError struct{ errs []error }

func (e *UnreachableError) Error() string {
	texts := make([]string, len(e.errs))
	for i, err := range e.errs {
		texts[i] = err.Error()
	}
	slices.Sort(texts)
	return strings.Join(texts, "; ")
}

// Unwrap returns the causes. If a limit of this process kept it from trying an address, it returns only
// that error, and likewise if an address timed out or kept dropping the handshake. That address may have
// been the right one, so a refusal from another does not show that the listener is gone.
func (e *UnreachableError) Unwrap() []error {
	if i := slices.IndexFunc(e.errs, limits.Reached); i >= 0 {
		return []error{e.errs[i]}
	}
	if errors.Is(errors.Join(e.errs...), ErrTimeout) {
		return []error{ErrTimeout}
	}
	if i := slices.IndexFunc(e.errs, dropped); i >= 0 {
		return []error{e.errs[i]}
	}
	return e.errs
}

// Dial tries all addresses of a target at once, and keeps the first on which the other end
// proves the secret and its rank. If none does, the error is ctx.Err() if ctx has ended, and otherwise an
// *UnreachableError. An address that drops the handshake is tried again, as by Redial.
func Dial(ctx context.Context, target Target, secret Secret, hello Hello) (net.Conn, error) {
	if target.TLS {
		hello.Purpose |= purposeTLS
	}
	dialCtx := ctx
	if target.Timeout > 0 {
		var cancel context.CancelFunc
		dialCtx, cancel = context.WithTimeout(ctx, target.Timeout)
		defer cancel()
	}
	raw, errs := dialAll(dialCtx, target.Addrs, secret, hello)
	if raw != nil {
		c, err := confirmSelection(dialCtx, raw, secret, hello)
		if err == nil {
			return c, nil
		}
		raw.Close()
		errs = []error{failedAt(raw.RemoteAddr(), err)}
	}
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done() // a socket may notice the deadline before the context does
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return nil, &UnreachableError{errs}
}

// dialAll dials all addresses at once. It returns the first connection to pass the handshake, or
// else the error of each address.
func dialAll(ctx context.Context, addrs []netip.AddrPort, secret Secret, hello Hello) (winner net.Conn, errs []error) {
	if len(addrs) == 0 {
		return nil, []error{errors.New("there is no address to dial")}
	}
	type attempt struct {
		conn net.Conn
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	attempts := make(chan attempt)
	for _, addr := range addrs {
		go func() {
			c, err := dialOne(ctx, addr, secret, hello)
			attempts <- attempt{c, err}
		}()
	}
	for range addrs {
		switch a := <-attempts; {
		case a.err != nil:
			errs = append(errs, a.err)
		case winner == nil:
			winner = a.conn
			cancel()
		default:
			a.conn.Close()
		}
	}
	return winner, errs
}

func dialOne(ctx context.Context, addr netip.AddrPort, secret Secret, hello Hello) (c net.Conn, err error) {
	err = Redial(ctx, func() (err error) {
		if c, err = new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, addr); err != nil {
			return err
		}
		if err = Handshake(ctx, c, secret, hello); err != nil {
			c.Close()
		}
		return err
	})
	if err != nil {
		return nil, failedAt(addr, err)
	}
	return c, nil
}

func failedAt(addr fmt.Stringer, err error) error {
	if late, ok := errors.AsType[net.Error](err); ok && late.Timeout() {
		err = ErrTimeout
	} else if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return fmt.Errorf("%v: %w", addr, limits.Explain(err))
}

// SplitAddress takes host:port apart, and reports whether it is well formed.
func SplitAddress(addr string) (host string, port uint16, ok bool) {
	host, digits, err := net.SplitHostPort(addr)
	n, portErr := strconv.ParseUint(digits, 10, 16)
	return host, uint16(n), err == nil && portErr == nil && host != "" && n > 0
}

// Resolve returns the addresses of host:port, up to MaxAddrs of them.
func Resolve(ctx context.Context, addr string) ([]netip.AddrPort, error) {
	if literal, err := netip.ParseAddrPort(addr); err == nil {
		return []netip.AddrPort{literal}, nil
	}
	host, port, ok := SplitAddress(addr)
	if !ok {
		return nil, fmt.Errorf("%q is not host:port", addr)
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(ips, netip.Addr.IsLoopback); i >= 0 && !slices.Contains(loopbacks, ips[i].Unmap()) {
		ips = append(ips, loopbacks[0]) // a host's own name often stands for 127.0.1.1, where we do not listen
	}
	return withPort(ips, port), nil
}

func withPort(ips []netip.Addr, port uint16) (addrs []netip.AddrPort) {
	for _, ip := range ips[:min(len(ips), MaxAddrs)] {
		addrs = append(addrs, netip.AddrPortFrom(ip.Unmap(), port))
	}
	return addrs
}
