package pmi

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

var errReply = errors.New("malformed reply")

// reply holds the key=value words of one line.
type reply map[string]string

// readReply reads a line no longer than the reader's buffer, and checks that it is the
// wanted reply and reports success, which some launchers do by leaving rc out. Errors
// never quote a value.
func readReply(lines *bufio.Reader, want string) (reply, error) {
	line, err := lines.ReadSlice('\n')
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return nil, fmt.Errorf("%w: a line of over %d bytes", errReply, lines.Size())
	case errors.Is(err, io.EOF):
		return nil, errors.New("the launcher has hung up")
	case err != nil:
		return nil, err
	}
	r := reply{}
	for word := range strings.FieldsSeq(string(line)) {
		if key, value, ok := strings.Cut(word, "="); ok && r[key] == "" {
			r[key] = value
		}
	}
	switch {
	case r["cmd"] != want:
		return nil, fmt.Errorf("%w: got %.32q, want %s", errReply, r["cmd"], want)
	case r["rc"] != "" && r["rc"] != "0":
		return r, fmt.Errorf("the launcher refused with code %.16q", r["rc"])
	}
	return r, nil
}

// pieceSize returns how much text fits in one value, beside its mark and a terminator.
func (r reply) pieceSize() (int, error) {
	const least = 64
	limit, err := strconv.Atoi(r["vallen_max"])
	if err != nil || limit < least {
		return 0, fmt.Errorf("PMI get_maxes: %w: values are limited to %.16q bytes, want %d or more", errReply, r["vallen_max"], least)
	}
	return min(limit, maxPiece) - 2, nil
}
