// Package hostfile reads lists of hosts: hostfiles in the syntax of Open MPI, Hydra and Grid Engine,
// the lists of a command line, and Slurm's and LSF's descriptions of an allocation.
//
// It never looks a name up. A name or user that it returns cannot be taken for an
// option, and holds nothing that a shell would act on. Results belong to the
// caller, and all functions may run concurrently.
package hostfile

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	maxFileSize = 4 << 20
	maxNames    = 1 << 16 // in one list, once ranges are expanded, repeats included
	maxSlots    = 1 << 16
	maxName     = 253
	maxPort     = 1<<16 - 1
)

// Host holds everything that a list says about one host.
type Host struct {
	Name     string // a host name, or an IP address without brackets
	User     string // or empty
	Port     int    // ssh's, or 0
	Slots    int    // how many ranks it takes before it counts as full; 0 for none at all
	MaxSlots int    // how many it takes at most, or 0 for no limit
}

// Merge adds the slots, user and port of another entry for the same host.
func (h *Host) Merge(more Host) error {
	switch {
	case h.User != "" && more.User != "" && h.User != more.User:
		return fmt.Errorf("host %s is listed with users %s and %s", h.Name, h.User, more.User)
	case h.Port != 0 && more.Port != 0 && h.Port != more.Port:
		return fmt.Errorf("host %s is listed with ports %d and %d", h.Name, h.Port, more.Port)
	}
	h.User, h.Port = max(h.User, more.User), max(h.Port, more.Port)
	if h.MaxSlots != 0 || more.MaxSlots != 0 {
		h.MaxSlots = min(max(h.MaxSlots, h.Slots)+max(more.MaxSlots, more.Slots), maxSlots)
	}
	h.Slots = min(h.Slots+more.Slots, maxSlots)
	return nil
}

// List holds the hosts of a hostfile, a command line or an allocation.
type List struct {
	Hosts   []Host // each host once, in the order of their first mention
	Entries []Host // each mention
}

// Merge returns the list that consists of the given entries.
func Merge(entries []Host) (List, error) {
	var l list
	for _, h := range entries {
		if err := l.add(h); err != nil {
			return List{}, err
		}
	}
	return l.List, nil
}

// A list is a List that is being read.
type list struct {
	List
	slots int            // of an entry that gives none, or 0 for one
	index map[string]int // by name in lower case
	names int            // mentions so far
}

func (l *list) add(h Host) error {
	l.Entries = append(l.Entries, h)
	key := strings.ToLower(h.Name)
	if i, ok := l.index[key]; ok {
		return l.Hosts[i].Merge(h)
	}
	if l.index == nil {
		l.index = make(map[string]int)
	}
	l.index[key] = len(l.Hosts)
	l.Hosts = append(l.Hosts, h)
	return nil
}

// ParseList reads hosts with commas between them, each as [user@]name[:slots].
func ParseList(text string) (List, error) {
	var l list
	for _, item := range splitList(text) {
		if err := l.addItem(strings.TrimSpace(item), nil); err != nil {
			return List{}, err
		}
	}
	return l.List, nil
}

// ParseCounts reads hosts that are each followed by their slots, as in LSF's "a 2 b 2".
func ParseCounts(text string) (List, error) {
	words := strings.Fields(text)
	if len(words) == 0 || len(words)%2 != 0 {
		return List{}, fmt.Errorf("%s does not consist of hosts, each with its slots", quote(text))
	}
	var l list
	for pair := range slices.Chunk(words, 2) {
		if err := l.addItem(pair[0], []string{keySlots + "=" + pair[1]}); err != nil {
			return List{}, err
		}
	}
	return l.List, nil
}

// splitList splits at the commas outside brackets.
func splitList(text string) (items []string) {
	start, inside := 0, false
	for i, c := range text {
		switch {
		case c == '[' || c == ']':
			inside = c == '['
		case c == ',' && !inside:
			items, start = append(items, text[start:i]), i+1
		}
	}
	return append(items, text[start:])
}

// addItem adds the hosts of [user@]name[:slots], with the words that follow it in a file.
func (l *list) addItem(item string, words []string) error {
	pattern, s, err := splitItem(item)
	if err != nil {
		return err
	}
	for _, word := range words {
		if err := s.setWord(word); err != nil {
			return err
		}
	}
	h, err := s.host(max(l.slots, 1))
	if err != nil {
		return err
	}
	names, err := l.expand(pattern)
	for i := 0; err == nil && i < len(names); i++ {
		h.Name = names[i]
		err = l.add(h)
	}
	return err
}

func splitItem(item string) (pattern string, s settings, err error) {
	s, pattern = settings{}, item
	if at := strings.LastIndexByte(item, '@'); at >= 0 {
		s[keyUser], pattern = item[:at], item[at+1:]
	}
	if isAddress(pattern) {
		return pattern, s, nil
	}
	if colon := strings.LastIndexByte(pattern, ':'); colon > strings.LastIndexByte(pattern, ']') {
		pattern, s[keySlots] = pattern[:colon], pattern[colon+1:]
	}
	if inner, ok := strings.CutPrefix(pattern, "["); ok && strings.Contains(inner, ":") {
		pattern, ok = strings.CutSuffix(inner, "]")
		if !ok || !isAddress(pattern) {
			return "", nil, fmt.Errorf("%s is no IPv6 address", quote("["+inner))
		}
	}
	return pattern, s, nil
}

func isAddress(text string) bool {
	addr, err := netip.ParseAddr(text)
	return err == nil && strings.IndexFunc(addr.Zone(), isInvalidInName) < 0
}

// isInvalidInName reports whether a character is not allowed in a name.
func isInvalidInName(c rune) bool {
	return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '.' && c != '-' && c != '_'
}

func checkHostName(name string) error {
	switch {
	case len(name) > maxName:
		return fmt.Errorf("host name %s is longer than %d bytes", quote(name), maxName)
	case isAddress(name):
		return nil
	case name == "":
		return errors.New("a host name is missing")
	case strings.Trim(name, "0123456789.") == "":
		return fmt.Errorf("%s is neither a host name nor an IP address: write slots as host:4", quote(name))
	}
	return checkWord("host name", name, isInvalidInName)
}

func checkUser(user string) error {
	if user == "" || len(user) > maxName {
		return fmt.Errorf("a user name has 1 to %d bytes", maxName)
	}
	return checkWord("user name", user, func(c rune) bool { return c != '@' && isInvalidInName(c) })
}

func checkWord(what, word string, bad func(rune) bool) error {
	if word[0] == '-' {
		return fmt.Errorf("%s %s starts with a dash", what, quote(word))
	}
	for _, c := range word {
		if bad(c) {
			return fmt.Errorf("%s %s contains %+q", what, quote(word), c)
		}
	}
	return nil
}

// number parses an unsigned decimal number from lo to hi. what names it in the error.
func number(what, text string, lo, hi int) (int, error) {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || int(n) < lo || int(n) > hi {
		return 0, fmt.Errorf("%s is %s: want a whole number from %d to %d", what, quote(text), lo, hi)
	}
	return int(n), nil
}

// quote quotes text for an error message, shortened so that the message stays on one short line.
func quote(text string) string {
	const limit = 60
	if len(text) > limit {
		return strconv.Quote(text[:limit]) + "..."
	}
	return strconv.Quote(text)
}
