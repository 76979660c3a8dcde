package netauth

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"syscall"
	"time"
)

// The pauses between attempts double from the first to the longest, and take about three seconds together.
const (
	maxAttempts  = 14
	firstPause   = time.Millisecond
	longestPause = time.Second
)

// Redial calls attempt, which connects and runs the handshake, again while it fails because the other end
// has closed the connection. An acceptor does that when it has too many handshakes under way, or when the
// dialler has been stopped for long. So does one that is exiting, which then refuses the next attempt.
// Redial returns the error of the last attempt, also if ctx ends during a pause.
func Redial(ctx context.Context, attempt func() error) error {
	for attempts, pause := 1, firstPause; ; attempts, pause = attempts+1, min(2*pause, longestPause) {
		err := attempt()
		if !dropped(err) || attempts == maxAttempts {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause/2 + rand.N(pause/2)): // ranks that were dropped together return apart
		}
	}
}

func dropped(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}
