package netauth

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"github.com/gompirun/gompi/internal/sys/limits"
	"github.com/gompirun/gompi/internal/sys/limits/limitstest"
)

// droppingListener closes its first connections, each after it has read so many bytes.
type droppingListener struct {
	net.Listener
	after []int64
}

func (l *droppingListener) Accept() (net.Conn, error) {
	for ; len(l.after) > 0; l.after = l.after[1:] {
		c, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		_, _ = io.CopyN(io.Discard, c, l.after[0])
		c.Close()
	}
	return l.Listener.Accept()
}

func TestADroppedHandshakeIsTriedAgain(t *testing.T) {
	l := listenLocal(t)
	served := serve(t, &droppingListener{l, []int64{0, 1, int64(greetingSize)}}, secret, hello.To)
	dialled := dialTarget(t, Target{Addrs: []netip.AddrPort{l.Local}})
	if got, err := carry(t, dialled, <-served, []byte("x")); string(got) != "x" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRedialStopsAtOtherErrorsAndWithItsContext(t *testing.T) {
	errs := []error{io.EOF, syscall.ECONNREFUSED, nil}
	err := Redial(t.Context(), func() (err error) {
		err, errs = errs[0], errs[1:]
		return err
	})
	if !PeerIsGone(err) {
		t.Errorf("got %v, want the refusal", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	attempts := 0
	err = Redial(ctx, func() error {
		attempts++
		return io.EOF
	})
	if !errors.Is(err, io.EOF) || attempts == maxAttempts {
		t.Errorf("got %v after %d attempts", err, attempts)
	}
}

func TestADiallerThatIsNotAdmittedSeesADroppedHandshake(t *testing.T) {
	dialler, acceptor := net.Pipe()
	defer dialler.Close()
	go func() {
		defer acceptor.Close()
		_, _ = accept(acceptor, secret, hello.To, func() {}, func() bool { return false })
	}()
	if err := Handshake(t.Context(), dialler, secret, hello); !dropped(err) {
		t.Errorf("got %v", err)
	}
}

func TestAPeerWhosePortAnotherJobHoldsIsGone(t *testing.T) {
	for _, rank := range []int32{hello.To, hello.To + 1} {
		l := listenLocal(t)
		serve(t, l, NewSecret(), rank)
		if _, err := Dial(t.Context(), Target{Addrs: []netip.AddrPort{l.Local}}, secret, hello); !PeerIsGone(err) {
			t.Errorf("rank %d of another job gives %v", rank, err)
		}
	}
	// A proxy may answer in place of a peer that lives.
	for cause, want := range map[error]bool{ErrVersion: true, errNotGompi: false} {
		if got := PeerIsGone(&UnreachableError{[]error{cause}}); got != want {
			t.Errorf("%v shows that the peer is gone: %t, want %t", cause, got, want)
		}
	}
}

func TestARefusalDoesNotHideALimitOrADroppedHandshake(t *testing.T) {
	for _, cause := range []error{syscall.EMFILE, io.EOF} {
		if err := (&UnreachableError{[]error{syscall.ECONNREFUSED, cause}}); PeerIsGone(err) || !errors.Is(err, cause) {
			t.Errorf("%v passes for the peer's exit, or has lost its cause", err)
		}
	}
	if err := (&UnreachableError{[]error{ErrTimeout, syscall.EMFILE}}); !limits.Reached(err) {
		t.Errorf("%v does not count as a limit", err)
	}
}

func TestTheLimitOnDescriptorsIsNamed(t *testing.T) {
	l := listenLocal(t)
	connect(t, l)
	connect(t, l)
	var log bytes.Buffer
	logging := LogLimit(l, slog.New(slog.NewTextHandler(&log, nil)))

	restore := limitstest.Lower(t, syscall.RLIMIT_NOFILE, 0)
	_, dialErr := Dial(t.Context(), Target{Addrs: []netip.AddrPort{l.Local}}, secret, hello)
	_, listenErr := Listen()
	_, firstErr := logging.Accept()
	_, secondErr := logging.Accept()
	restore()

	const want = "0 open files (ulimit -n)"
	for _, err := range []error{dialErr, listenErr} {
		if !limits.Reached(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if firstErr == nil || secondErr == nil || strings.Count(log.String(), want) != 1 {
		t.Errorf("the log is %q, want %q once", &log, want)
	}
}
