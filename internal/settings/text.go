package settings

import (
	"fmt"
	"os"
	"strings"
)

// Text is a Config field whose values are too many to list, and the variable behind it.
type Text struct{ field, variable string }

// The texts.
var (
	Interfaces    = Text{"Interfaces", "GOMPI_INTERFACES"}
	Ports         = Text{"Ports", "GOMPI_PORTS"}
	SecretFile    = Text{"SecretFile", "GOMPI_SECRET_FILE"}
	RendezvousDir = Text{"RendezvousDir", "GOMPI_RENDEZVOUS_DIR"}
	TLS           = Text{"TLS", "GOMPI_TLS"}

	// These have no field.
	Trace   = Text{variable: "GOMPI_TRACE"}
	Summary = Text{variable: "GOMPI_SUMMARY"}
)

// Variable returns the name of the setting's environment variable.
func (t Text) Variable() string { return t.variable }

// Resolve returns given, or where that is empty the variable.
func (t Text) Resolve(given string) string {
	if given == "" {
		return os.Getenv(t.variable)
	}
	return given
}

// Parse resolves a setting and parses it. An error says where the text came from.
func Parse[T any](t Text, given string, parse func(string) (T, error)) (T, error) {
	source, text := "Config."+t.field, t.Resolve(given)
	if given == "" {
		source = t.variable
	}
	value, err := parse(text)
	if err != nil {
		err = fmt.Errorf("%s is %q: %w", source, text, err)
	}
	return value, err
}

// Switch returns true if given is, and otherwise reads the variable as on or off.
func (t Text) Switch(given bool) (bool, error) {
	text := t.Resolve("")
	switch word := strings.ToLower(strings.TrimSpace(text)); {
	case given, word == "1", word == "true", word == "yes", word == "on":
		return true, nil
	case word == "", word == "0", word == "false", word == "no", word == "off":
		return false, nil
	}
	return false, fmt.Errorf("%s is %q: want 1 or 0", t.variable, text)
}
