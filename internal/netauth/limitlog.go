package netauth

import (
	"log/slog"
	"net"
	"sync"

	"github.com/gompirun/gompi/internal/sys/limits"
)

// LogLimit returns l with one change: the first time that a limit of this process keeps it from accepting
// a connection, it logs a warning that names the limit. Those who dial see only that there is no answer.
func LogLimit(l net.Listener, logger *slog.Logger) net.Listener {
	return &limitLogger{Listener: l, logger: logger}
}

type limitLogger struct {
	net.Listener
	logger *slog.Logger
	once   sync.Once
}

func (l *limitLogger) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if limits.Reached(err) {
		l.once.Do(func() { l.logger.Warn("cannot accept connections from other ranks", "cause", limits.Explain(err)) })
	}
	return c, err
}
