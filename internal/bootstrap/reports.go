package bootstrap

import (
	"bytes"
	"context"
	"net"
	"slices"
	"strings"

	"github.com/gompirun/gompi/internal/netauth"
)

// EnvReports lists, with commas between, what the gompirun that has started a rank takes from it. Those of earlier releases would
// not understand any of it.
const EnvReports = "GOMPI_REPORTS"

// The words of EnvReports.
const (
	// Histories says that the answer to a Status query may have a zero byte, and then the rank's encoded history.
	Histories = "histories"
	// Traces says that the rank is to trace its calls, and to send the reports on a connection from DialTrace.
	Traces = "traces"
)

// Takes reports whether EnvReports has a word.
func (env Env) Takes(word string) bool {
	return slices.Contains(strings.Split(env(EnvReports), ","), word)
}

// JoinStatus returns the answer to a Status query that has a history.
func JoinStatus(text string, history []byte) []byte {
	return slices.Concat([]byte(strings.ReplaceAll(text, "\x00", " ")), []byte{0}, history)
}

// SplitStatus undoes JoinStatus. The history is empty if the answer has none.
func SplitStatus(answer []byte) (text string, history []byte) {
	before, history, _ := bytes.Cut(answer, []byte{0})
	return string(before), history
}

// ServeTraces has serve called with each connection from DialTrace, on a goroutine of its own.
func (h *Hub) ServeTraces(serve func(net.Conn)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.serveTrace = serve
}

func (h *Hub) handleTrace(c net.Conn) {
	h.mu.Lock()
	serve := h.serveTrace
	h.mu.Unlock()
	if serve != nil {
		serve(c)
	}
}

// DialTrace returns a second connection to the hub, so that a long report delays no query or abort.
func (c *Client) DialTrace(ctx context.Context) (net.Conn, error) {
	return netauth.Dial(ctx, c.dialer.Target, c.secret, netauth.Hello{From: int32(c.rank), To: hubID, Purpose: purposeTrace})
}
