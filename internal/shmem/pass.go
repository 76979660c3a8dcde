package shmem

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/sys/guard"
	"github.com/gompirun/gompi/internal/sys/limits"
)

// NewAddress returns a fresh abstract socket name, which leaves nothing on disk.
func NewAddress() string { return "@gompi-" + rand.Text() }

// Listen opens the socket on which a rank hands out a segment.
func Listen(addr string) (net.Listener, error) { return net.Listen("unix", addr) }

// Serve passes file to every rank that proves the secret, until l is closed. It does not use file after it has returned.
func Serve(l net.Listener, secret netauth.Secret, self int32, file *os.File) {
	rights := unix.UnixRights(int(file.Fd()))
	netauth.ServeHandshakes(l, secret, self, func(_ context.Context, c net.Conn, _ netauth.Hello) {
		defer c.Close()
		if uc, ok := c.(*net.UnixConn); ok {
			_, _, _ = uc.WriteMsgUnix([]byte{0}, rights, nil) // a rank that gets nothing asks again
		}
	})
}

// Fetch gets the file of a segment from the rank that serves it at addr.
func Fetch(ctx context.Context, addr string, secret netauth.Secret, hello netauth.Hello) (file *os.File, err error) {
	err = netauth.Redial(ctx, func() (err error) {
		file, err = fetchOnce(ctx, addr, secret, hello)
		return err
	})
	return file, limits.Explain(err)
}

func fetchOnce(ctx context.Context, addr string, secret netauth.Secret, hello netauth.Hello) (*os.File, error) {
	c, err := dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	if err := netauth.Handshake(ctx, c, secret, hello); err != nil {
		return nil, err
	}
	defer guard.CloseWhenDone(ctx, c)()
	control := make([]byte, unix.CmsgSpace(4))
	_, n, flags, _, err := c.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return nil, err
	}
	if flags&unix.MSG_CTRUNC != 0 {
		// The kernel drops a descriptor for which the process has no room, and does not say why.
		probe, err := os.Open(os.DevNull)
		if limits.Reached(err) {
			return nil, fmt.Errorf("receiving the descriptor of the segment: %w", errors.Unwrap(err))
		}
		probe.Close()
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) != 1 {
		return nil, errors.New("no descriptor came with the segment")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return nil, errors.New("no descriptor came with the segment")
	}
	return os.NewFile(uintptr(fds[0]), "shared memory"), nil
}

// dial retries while the listener's queue is full, which a Unix socket reports at once.
func dial(ctx context.Context, addr string) (*net.UnixConn, error) {
	for {
		c, err := net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: addr})
		if !errors.Is(err, syscall.EAGAIN) {
			return c, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", err, ctx.Err())
		case <-time.After(time.Millisecond):
		}
	}
}
