package netauth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/gompirun/gompi/internal/sys/guard"
)

// The handshake is four messages of fixed size, with big-endian integers:
//
//	dialler:  magic, version, from, to, purpose, nonce
//	acceptor: magic, version, self, nonce
//	dialler:  proof
//	acceptor: proof, or zeros to refuse
//
// A proof is the HMAC-SHA256 of the sender's role and the first two messages. The acceptor sends
// its proof last, so a client without the secret learns nothing derived from it, and a dialler that
// succeeds knows that it has been accepted.
//
// Magic and version keep their place in every version of the protocol.
const (
	magic = "gompi\x00"
	// version covers the handshake and all that follows it on a connection.
	version = 1

	prefixSize    = len(magic) + 2
	nonceSize     = 32
	greetingSize  = prefixSize + 4 + 4 + 1 + nonceSize
	challengeSize = prefixSize + 4 + nonceSize

	roleDialler  = 'D'
	roleAcceptor = 'A'
)

// These errors are permanent: another attempt would fail in the same way.
var (
	ErrVersion     = errors.New("protocol versions differ: build the launcher and all ranks with the same gompi release")
	ErrWrongSecret = errors.New("the two ends do not hold the same secret")
)

var (
	errNoSecret  = errors.New("no secret was given")
	errNotGompi  = errors.New("the other end does not speak the gompi protocol")
	errWrongRank = errors.New("the connection reached the wrong rank")
)

// Hello says who dials whom and why. Both proofs cover it.
type Hello struct {
	From, To int32
	Purpose  uint8
}

// Handshake runs the dialling side of the handshake. It reads nothing past the handshake and leaves
// no deadline on c. After an error the caller must close c.
func Handshake(ctx context.Context, c net.Conn, s Secret, h Hello) error {
	return handshake(ctx, c, s, func() error { return dial(c, s, h) })
}

// handshake runs one side of the exchange, interrupting it when ctx ends.
func handshake(ctx context.Context, c net.Conn, s Secret, exchange func() error) error {
	if s == (Secret{}) {
		return fmt.Errorf("handshake: %w", errNoSecret)
	}
	stop := guard.AfterFunc(ctx, func() { _ = c.SetDeadline(time.Unix(1, 0)) })
	err := exchange()
	if !stop() {
		_ = c.SetDeadline(time.Time{})
		if err != nil {
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("handshake: %w", err)
	}
	return nil
}

// dial exchanges the dialler's messages.
func dial(c io.ReadWriter, s Secret, h Hello) error {
	greeting := binary.BigEndian.AppendUint32(prefix(), uint32(h.From))
	greeting = binary.BigEndian.AppendUint32(greeting, uint32(h.To))
	greeting = appendNonce(append(greeting, h.Purpose))
	if _, err := c.Write(greeting); err != nil {
		return err
	}
	challenge, err := readFirstMessage(c, challengeSize)
	if err != nil {
		return err
	}
	if got := int32(binary.BigEndian.Uint32(challenge[prefixSize:])); got != h.To {
		return fmt.Errorf("dialled %d, but %d answered: %w", h.To, got, errWrongRank)
	}
	if _, err := c.Write(prove(s, roleDialler, greeting, challenge)); err != nil {
		return err
	}
	return expectProof(c, prove(s, roleAcceptor, greeting, challenge))
}

// accept exchanges the acceptor's messages. It calls greeted once the dialler has sent a
// well-formed first message, and admit once it has proved the secret. The dialler succeeds only if
// admit reports true.
func accept(c io.ReadWriter, s Secret, self int32, greeted func(), admit func() bool) (Hello, error) {
	challenge := appendNonce(binary.BigEndian.AppendUint32(prefix(), uint32(self)))
	greeting, err := readFirstMessage(c, greetingSize)
	if errors.Is(err, ErrVersion) {
		_, _ = c.Write(challenge) // so that the dialler can name both versions too
	}
	if err != nil {
		return Hello{}, err
	}
	greeted()
	h := Hello{
		From:    int32(binary.BigEndian.Uint32(greeting[prefixSize:])),
		To:      int32(binary.BigEndian.Uint32(greeting[prefixSize+4:])),
		Purpose: greeting[prefixSize+8],
	}
	if _, err := c.Write(challenge); err != nil {
		return Hello{}, err
	}
	if h.To != self {
		return Hello{}, fmt.Errorf("%d was dialled, but this is %d: %w", h.To, self, errWrongRank)
	}
	if err := expectProof(c, prove(s, roleDialler, greeting, challenge)); err != nil {
		if errors.Is(err, ErrWrongSecret) {
			_, _ = c.Write(make([]byte, sha256.Size))
		}
		return Hello{}, err
	}
	if !admit() {
		return Hello{}, net.ErrClosed
	}
	_, err = c.Write(prove(s, roleAcceptor, greeting, challenge))
	return h, err
}

// readFirstMessage reads the first message of the other end. It checks the magic and the version
// before it waits for the rest, which may have a different size in another version.
func readFirstMessage(r io.Reader, size int) ([]byte, error) {
	msg := make([]byte, size)
	n, err := io.ReadAtLeast(r, msg, prefixSize)
	if err != nil {
		return nil, err
	}
	if string(msg[:len(magic)]) != magic {
		return nil, errNotGompi
	}
	if theirs := binary.BigEndian.Uint16(msg[len(magic):]); theirs != version {
		return nil, fmt.Errorf("the other end speaks version %d, this one version %d: %w", theirs, version, ErrVersion)
	}
	_, err = io.ReadFull(r, msg[n:])
	return msg, err
}

func prefix() []byte { return binary.BigEndian.AppendUint16([]byte(magic), version) }

func appendNonce(b []byte) []byte {
	var nonce [nonceSize]byte
	rand.Read(nonce[:])
	return append(b, nonce[:]...)
}

func prove(s Secret, role byte, greeting, challenge []byte) []byte {
	mac := hmac.New(sha256.New, s.bytes())
	mac.Write([]byte{role})
	mac.Write(greeting)
	mac.Write(challenge)
	return mac.Sum(nil)
}

func expectProof(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return err
	}
	if !hmac.Equal(got, want) {
		return ErrWrongSecret
	}
	return nil
}
