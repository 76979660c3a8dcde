package offload

import (
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// streamWord is the host's end of a word that a stream signals or awaits.
type streamWord struct {
	host *atomic.Uint32
	addr driver.Addr
	poll driver.Device // nil if the device stores and reads the word itself
}

// streamWordAt returns the word at an offset in pinned memory of d.
func (d *Device) streamWordAt(memory View, offset int) streamWord {
	v := memory.Range(offset, 4)
	w := streamWord{host: (*atomic.Uint32)(v.host), addr: v.Addr()}
	if !d.info.Has(driver.DeviceWaits) {
		w.poll = d.drv
	}
	return w
}

// signalled returns the latest value that the stream has signalled.
func (w *streamWord) signalled() uint32 {
	if w.poll != nil {
		w.poll.Poll(w.addr)
	}
	return w.host.Load()
}

// store sets the word, which lets a stream go that awaits this value.
func (w *streamWord) store(value uint32) {
	w.host.Store(value)
	if w.poll != nil {
		w.poll.Poll(w.addr)
	}
}
