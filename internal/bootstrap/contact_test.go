package bootstrap

import (
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/netauth"
)

func TestContacts(t *testing.T) {
	longest := netip.MustParseAddrPort("[fd00:1111:2222:3333:4444:5555:6666:7777]:65535")
	want := Contact{netauth.NewSecret(), slices.Repeat([]netip.AddrPort{longest}, netauth.MaxAddrs)}
	if got, err := ParseContact(want.Encode()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	key := want.Secret.Reveal()
	for text, cause := range map[string]string{
		"":                                    "not the contact details",
		"gompi,2," + key + ",whatever":        `version "2", and this rank reads version 1`,
		"gompi,1," + key:                      "1 to 16 addresses",
		want.Encode() + ",[::1]:1":            "1 to 16 addresses",
		"gompi,1," + key[1:] + ",[::1]:1":     "hexadecimal",
		"gompi,1," + key + ",host:1":          "bad address",
		"gompi,1," + key + ",[::1]:0":         "bad address",
		strings.Repeat("x", MaxContact) + key: "over 2048 bytes",
	} {
		if _, err := ParseContact(text); err == nil || !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), key[1:]) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func FuzzContact(f *testing.F) {
	f.Add("gompi,1," + strings.Repeat("ab", 32) + ",127.0.0.1:1,[::1]:65535")
	f.Add("gompi,1," + strings.Repeat("ab", 32) + ",[fe80::1%eth0]:9")
	f.Add("gompi,2")
	f.Fuzz(func(t *testing.T, text string) {
		contact, err := ParseContact(text)
		if err != nil {
			return
		}
		if again, err := ParseContact(contact.Encode()); err != nil || !reflect.DeepEqual(again, contact) || len(contact.Addrs) > netauth.MaxAddrs {
			t.Errorf("%v became %v, %v", contact, again, err)
		}
	})
}
