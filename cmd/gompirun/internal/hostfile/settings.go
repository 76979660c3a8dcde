package hostfile

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	keySlots    = "slots"
	keyMaxSlots = "max_slots"
	keyUser     = "user"
	keyPort     = "port"
	// keyIgnored stands for Hydra's keywords that mean nothing here.
	keyIgnored = "ignored"
)

// keywords maps each spelling, in lower case and with underscores, to its key.
var keywords = map[string]string{
	"slots": keySlots, "cpu": keySlots, "count": keySlots,
	"max_slots": keyMaxSlots, "max_cpu": keyMaxSlots, "max_count": keyMaxSlots,
	"slots_max": keyMaxSlots, "cpu_max": keyMaxSlots, "count_max": keyMaxSlots,
	"user": keyUser, "username": keyUser, "user_name": keyUser,
	"port": keyPort,
	"ifhn": keyIgnored, "binding": keyIgnored,
}

// settings holds the unchecked values that one entry gives for a host, by key.
type settings map[string]string

// splitWord reads keyword=value, or a bare number of slots. The key is empty for anything else.
func splitWord(word string) (key, value string) {
	keyword, value, ok := strings.Cut(word, "=")
	if !ok {
		if strings.Trim(word, "0123456789.+-") != "" {
			return "", ""
		}
		return keySlots, word
	}
	return keywords[strings.ReplaceAll(strings.ToLower(keyword), "-", "_")], value
}

func (s settings) setWord(word string) error {
	key, value := splitWord(word)
	switch old, given := s[key]; {
	case key == "":
		return fmt.Errorf("unknown word %s: want one host a line, then slots=, max_slots=, user= or port=", quote(word))
	case given && old != value && key != keyIgnored:
		return fmt.Errorf("%s is given twice, as %s and %s", key, quote(old), quote(value))
	}
	s[key] = value
	return nil
}

// host checks the settings, and returns a host that lacks only its name.
func (s settings) host(defaultSlots int) (h Host, err error) {
	read := func(key string, lo, hi, otherwise int) int {
		if text, given := s[key]; given && err == nil {
			otherwise, err = number(key, text, lo, hi)
		}
		return otherwise
	}
	h.MaxSlots = read(keyMaxSlots, 1, maxSlots, 0)
	h.Slots = read(keySlots, 0, maxSlots, cmp.Or(h.MaxSlots, defaultSlots))
	h.Port = read(keyPort, 1, maxPort, 0)
	user, given := s[keyUser]
	h.User = user
	switch {
	case err != nil:
	case h.MaxSlots != 0 && h.MaxSlots < h.Slots:
		err = fmt.Errorf("max_slots is %d, which is less than the %d slots", h.MaxSlots, h.Slots)
	case given:
		err = checkUser(user)
	}
	return h, err
}
