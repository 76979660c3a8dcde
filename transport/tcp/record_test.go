package tcp

import (
	"errors"
	"testing"
)

func TestHeadersAreChecked(t *testing.T) {
	const slot = 3
	for h, good := range map[header]bool{
		{length: maxLength, sent: -7, next: slots - 1, retire: 0}: true,
		{next: noSlot, retire: noSlot}:                            true,
		{length: maxLength + 1, retire: noSlot}:                   false,
		{next: slots, retire: noSlot}:                             false,
		{retire: slots}:                                           false,
		{retire: slot}:                                            false,
		{next: 5, retire: 5}:                                      false,
	} {
		encoded := h.appendTo(nil)
		got, err := decodeHeader(encoded, slot)
		if len(encoded) != headerSize || good && (got != h || err != nil) || !good && !errors.Is(err, errBadRecord) {
			t.Errorf("%+v gave %+v, %v", h, got, err)
		}
	}
}
