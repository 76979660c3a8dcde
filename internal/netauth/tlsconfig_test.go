package netauth

import (
	"crypto/tls"
	"errors"
	"testing"
)

func TestTLSAcceptsOnlyTheSameSecretAndHello(t *testing.T) {
	config := func(s Secret, h Hello, check bool) *tls.Config {
		c, err := tlsConfig(s, h)
		if err != nil {
			t.Fatal(err)
		}
		if !check {
			c.VerifyConnection = nil
		}
		return c
	}
	shake := func(client, server *tls.Config) (clientErr, serverErr error) {
		d, a := pair(t)
		dialled := inBackground(tls.Client(d, client).Handshake)
		serverErr = tls.Server(a, server).Handshake()
		return <-dialled, serverErr
	}
	s, h := NewSecret(), Hello{1, 2, 3}
	ours := config(s, h, true)
	if err := errors.Join(shake(ours, config(s, h, true))); err != nil {
		t.Error(err)
	}
	for name, other := range map[string]*tls.Config{
		"secret":  config(NewSecret(), h, false),
		"dialler": config(s, Hello{0, 2, 3}, false),
		"purpose": config(s, Hello{1, 2, 4}, false),
	} {
		asClient, _ := shake(ours, other)
		_, asServer := shake(other, ours)
		if !errors.Is(asClient, ErrWrongSecret) || !errors.Is(asServer, ErrWrongSecret) {
			t.Errorf("another %s: the client got %v, the server %v", name, asClient, asServer)
		}
	}
}

func TestSecretsFromTextAndFromSecrets(t *testing.T) {
	const text = "sixteen letters!"
	plain, err := SecretFrom([]byte(text))
	saved, savedErr := SecretFrom([]byte("\ufeff" + text + "\r\n"))
	other, otherErr := SecretFrom([]byte(text + "!"))
	if err := errors.Join(err, savedErr, otherErr); err != nil || plain != saved || plain == other {
		t.Errorf("the same text: %t, another: %t, %v", plain == saved, plain == other, err)
	}
	if _, err := SecretFrom([]byte(text[1:] + "\n")); err == nil {
		t.Error("15 bytes were accepted")
	}
	if a := plain.Derive("a"); a != saved.Derive("a") || a == plain || a == plain.Derive("b") || a == other.Derive("a") {
		t.Error("derived secrets do not follow from the secret and the label")
	}
}
