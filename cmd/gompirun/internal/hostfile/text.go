package hostfile

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode returns the text of a hostfile. Bytes that are not valid UTF-8 are left for normalize.
func decode(data []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(withoutBOM(data)), data)
	return string(text), err
}

// withoutBOM returns the decoder for a file that has no byte-order mark. x/text recognises UTF-16
// only by the mark, but a hostfile starts with an ASCII character, whose zero byte shows the order.
func withoutBOM(data []byte) transform.Transformer {
	switch bytes.IndexByte(data, 0) {
	case 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	case 1:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	return transform.Nop
}

// editorMarks makes all line ends alike, and drops what editors add and do not show: byte-order
// marks (files get concatenated), zero-width spaces and DOS's end-of-file mark.
var editorMarks = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n", "\ufeff", "", "\u200b", "", "\x1a", "")

// normalize prepares text for splitting into lines and words. A byte that is not valid UTF-8
// counts as the character with that number, so that Latin-1's no-break space separates words.
func normalize(text string) string {
	var valid strings.Builder
	for i, c := range text {
		if c == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd") {
			c = rune(text[i])
		}
		valid.WriteRune(c)
	}
	return editorMarks.Replace(valid.String())
}
