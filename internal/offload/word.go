package offload

import (
	"sync/atomic"

	"github.com/gompirun/gompi/internal/offload/driver"
)

// streamWord is the host's end of a word that a stream signals or awaits.
type streamWord struct {
	host *atomic.Uint32
	addr driver.Addr
	drv  driver.Device
}

// streamWordAt returns the word at an offset in pinned memory of d.
func (d *Device) streamWordAt(memory View, offset int) streamWord {
	v := memory.Range(offset, 4)
	return streamWord{host: (*atomic.Uint32)(v.host), addr: v.Addr(), drv: d.drv}
}

// signalled returns the latest value that the stream has signalled.
func (w *streamWord) signalled() uint32 {
	w.drv.Poll(w.addr)
	return w.host.Load()
}

// store sets the word, which lets a stream go that awaits this value.
func (w *streamWord) store(value uint32) {
	w.host.Store(value)
	w.drv.Poll(w.addr)
}
