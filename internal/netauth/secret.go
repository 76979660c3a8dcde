// Package netauth makes authenticated connections between the processes of a job. Both ends of a
// new connection prove that they hold the job's secret, without sending it. The traffic that
// follows this handshake is neither encrypted nor authenticated, unless the dialler asks for TLS.
//
// Dial and Serve are the two ends of a TCP connection: they try several addresses, run the
// handshake and start TLS. Handshake and ServeHandshakes run only the handshake, on any kind of
// connection. A Binding chooses the addresses and ports to listen on.
//
// Nothing here keeps a caller's buffer. Callers own their connections: Handshake never
// closes one, and the serving functions close only those that they do not pass to their handler. All
// functions may run concurrently on different connections.
package netauth

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"unique"
)

const (
	secretSize  = 32
	placeholder = "[secret]"
)

// Secret is the random key that the ranks of one job share. It prints as a placeholder and compares
// with ==. A handshake with the zero Secret always fails.
type Secret struct {
	// fmt does not follow a pointer to a string, so the key stays hidden even
	// where Format is not consulted, as in another struct's unexported field.
	key unique.Handle[string]
}

// NewSecret returns a fresh random secret.
func NewSecret() Secret {
	var key [secretSize]byte
	rand.Read(key[:])
	return Secret{unique.Make(string(key[:]))}
}

// ParseSecret is the inverse of Reveal. Its error does not quote the text.
func ParseSecret(text string) (Secret, error) {
	key, err := hex.DecodeString(text)
	if err != nil || len(key) != secretSize {
		return Secret{}, fmt.Errorf("a secret is %d hexadecimal digits", 2*secretSize)
	}
	return Secret{unique.Make(string(key))}, nil
}

// Derive returns a secret for the one use that label names. The result reveals neither s nor the
// secrets derived for other labels.
func (s Secret) Derive(label string) Secret { return keyed(s.bytes(), label) }

func keyed(key []byte, label string) Secret {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("gompi secret for " + label))
	return Secret{unique.Make(string(mac.Sum(nil)))}
}

// SecretFrom makes a secret of text that a user has chosen, ignoring space around it.
// Its error does not quote the text.
func SecretFrom(text []byte) (Secret, error) {
	const least = 16
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(text) < least {
		return Secret{}, fmt.Errorf("a secret has at least %d bytes, and this has %d", least, len(text))
	}
	return keyed(text, "a job"), nil
}

// Reveal returns the secret as text, for handing it to a rank. The result must
// stay out of logs and command lines.
func (s Secret) Reveal() string { return hex.EncodeToString(s.bytes()) }

func (s Secret) bytes() []byte {
	if s == (Secret{}) {
		return nil
	}
	return []byte(s.key.Value())
}

// String returns a placeholder.
func (Secret) String() string { return placeholder }

// Format writes a placeholder, whatever the verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, placeholder) }

// LogValue returns a placeholder.
func (Secret) LogValue() slog.Value { return slog.StringValue(placeholder) }
