package chart

import (
	"bytes"
	"regexp"
)

var (
	// Text holds neither angle brackets nor quotes, which are escaped, so this matches only the outlines of paths.
	outline      = regexp.MustCompile(`<path d="[^"]*"`)
	fineDecimals = regexp.MustCompile(`(\.\d)\d+`)
	font         = regexp.MustCompile(`(<text[^>]*?)font-family:[^;]*;font-variant:\w+;font-weight:normal;font-style:normal;`)
)

// compact shortens the plotting library's SVG. It keeps coordinates to a tenth of a point. It names the font once, with
// others of the same widths for readers who lack it.
func compact(svg []byte) []byte {
	svg = outline.ReplaceAllFunc(svg, func(path []byte) []byte { return fineDecimals.ReplaceAll(path, []byte("$1")) })
	svg = font.ReplaceAll(svg, []byte("$1"))
	return bytes.Replace(svg, []byte("<svg "), []byte(`<svg font-family="Liberation Sans,Arial,Helvetica,sans-serif" `), 1)
}
