package hostfile

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// tidy makes all line ends alike, and drops what editors add and do not show: byte-order
// marks (files get concatenated), zero-width spaces and DOS's end-of-file mark.
var tidy = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "", "\u200b", "", "\x1a", "")

// decode returns the text of a file in UTF-8, UTF-16 or else Latin-1. Outside comments
// all is ASCII, so only they and the odd no-break space depend on the last guess.
func decode(data []byte) string {
	var runes []rune
	if order := utf16Order(data); order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		if runes = utf16.Decode(units); len(data)%2 != 0 {
			runes = append(runes, '\n', 0) // half a character: more may be missing
		}
	} else {
		for len(data) > 0 {
			r, size := utf8.DecodeRune(data)
			if size == 1 {
				r = rune(data[0])
			}
			runes, data = append(runes, r), data[size:]
		}
	}
	return tidy.Replace(string(runes))
}

// utf16Order goes by the byte-order mark, or by the zero in the first character.
func utf16Order(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 2:
		return nil
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[0] != 0 && data[1] == 0:
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0 && data[1] != 0:
		return binary.BigEndian
	}
	return nil
}
