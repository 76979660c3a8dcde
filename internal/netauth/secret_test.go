package netauth

import (
	"bytes"
	"fmt"
	"log/slog"
	"strings"
	"testing"
)

func TestSecretStaysHidden(t *testing.T) {
	s, err := ParseSecret(strings.Repeat("7a", secretSize))
	if err != nil {
		t.Fatal(err)
	}
	nested := struct{ hidden Secret }{s}
	var out bytes.Buffer
	for _, verb := range strings.Fields("%v %+v %#v %s %q %x %d %c %p") {
		if got := fmt.Sprintf(verb, s); got != placeholder && verb != "%p" {
			t.Errorf("%s gives %s", verb, got)
		}
		fmt.Fprintf(&out, strings.Repeat(verb, 4), s, &s, nested, &nested)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "s", s, "nested", nested)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "s", s, "nested", nested)
	for _, leak := range []string{"zzzz", "z z z", "7a7a7a7a7a7a7a", "122 122", "0x7a, 0x7a"} {
		if strings.Contains(out.String(), leak) {
			t.Errorf("%q shows in %s", leak, &out)
		}
	}
}

func TestParseSecret(t *testing.T) {
	s := NewSecret()
	if got, err := ParseSecret(s.Reveal()); err != nil || got != s || got == NewSecret() {
		t.Errorf("the secret did not survive as text: %v", err)
	}
	for _, bad := range []string{"", "abcd", s.Reveal() + "00", "x" + s.Reveal()[1:]} {
		if _, err := ParseSecret(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
