package hostfile

import (
	"fmt"
	"math"
	"strings"
)

var errTooMany = fmt.Errorf("more than %d host names, once ranges are expanded", maxNames)

// expand returns the names that a pattern like r[1-2]n[01-03,07] stands for, and counts
// them against the list's limit before it makes them.
func (l *list) expand(pattern string) ([]string, error) {
	room := maxNames - l.names
	if room == 0 {
		return nil, errTooMany
	}
	names := []string{""}
	for rest := pattern; rest != ""; {
		text, after, hasRange := strings.Cut(rest, "[")
		numbers := []string{""}
		rest = ""
		if hasRange {
			spans, next, closed := strings.Cut(after, "]")
			if !closed {
				return nil, fmt.Errorf("%s lacks a closing bracket", quote(pattern))
			}
			var err error
			if numbers, err = expandSpans(spans, room/len(names)); err != nil {
				return nil, err
			}
			rest = next
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, n := range numbers {
				if len(name)+len(text)+len(n) > maxName {
					return nil, checkHostName(name + text + n)
				}
				longer = append(longer, name+text+n)
			}
		}
		names = longer
	}
	l.names += len(names)
	for _, name := range names {
		if err := checkHostName(name); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// expandSpans expands "01-03,07". Numbers are as wide as the first of their span.
func expandSpans(spans string, room int) (numbers []string, err error) {
	const maxDigits = 10
	for span := range strings.SplitSeq(spans, ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		lo, errLo := number("", first, 0, math.MaxInt32)
		hi, errHi := number("", last, lo, math.MaxInt32)
		switch {
		case errLo != nil || errHi != nil || len(first) > maxDigits:
			return nil, fmt.Errorf("bad range %s: want numbers that rise, as in [01-04,07]", quote(span))
		case hi-lo >= room-len(numbers):
			return nil, errTooMany
		}
		for i := range hi - lo + 1 {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), lo+i))
		}
	}
	return numbers, nil
}
