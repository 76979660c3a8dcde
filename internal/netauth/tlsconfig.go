package netauth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/big"
)

// tlsConfig returns the configuration for both ends of the connection that h describes.
//
// Both derive the same signing key from the secret and h, and accept no other. So there is
// no authority, name or date to check, and a session cannot be passed off as one between
// other ranks or for another purpose. Traffic keys come from TLS 1.3's own key exchange.
func tlsConfig(s Secret, h Hello) (*tls.Config, error) {
	if s == (Secret{}) {
		return nil, errNoSecret
	}
	key := ed25519.NewKeyFromSeed(s.Derive(fmt.Sprintf("TLS from %d to %d for %d", h.From, h.To, h.Purpose)).bytes())
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, fmt.Errorf("making a certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		InsecureSkipVerify:     true, // VerifyConnection takes the place of the usual checks
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) != 1 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongSecret
			}
			return nil
		},
	}, nil
}
