// Package pmi is a client of PMI-1, the line protocol that Slurm and Hydra speak on the descriptor
// in PMI_FD. It implements only what is needed to broadcast one text.
//
// A Client keeps no caller's buffer, and its methods must not run concurrently. After an error only
// Close may be called.
package pmi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxLine bounds a reply.
	maxLine = 4096
	// maxName bounds the name of the key-value store, and maxPiece bounds one value, because Slurm
	// hangs on a request of over 1,024 bytes.
	maxName  = 256
	maxPiece = 512
	// maxPieces bounds the values that one text is cut into.
	maxPieces = 16

	// Each value starts with one of these marks, which say whether more pieces follow.
	morePieces, lastPiece = "+", "."
)

// Client is a process's connection to its launcher.
type Client struct {
	conn    net.Conn
	lines   *bufio.Reader
	kvsName string
	piece   int
}

// Open initialises PMI on an inherited descriptor, which works once per process. The descriptor
// stays open, because Hydra kills a process that closes it before Finalize.
func Open(ctx context.Context, fd int) (*Client, error) {
	conn, err := dupInherited(fd)
	if err != nil {
		return nil, fmt.Errorf("PMI descriptor %d: %w", fd, err)
	}
	c := &Client{conn: conn, lines: bufio.NewReaderSize(conn, maxLine)}
	if err := c.handshake(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// dupInherited returns a connection on a copy of fd, and marks fd as close-on-exec. It refuses a
// descriptor that already has that flag and so cannot have been inherited: either it has been used
// before, or its number now belongs to another file of the program.
func dupInherited(fd int) (net.Conn, error) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil, errors.New("it is closed or has been used before: each rank calls Init once, and whatever starts the program must pass the descriptor on")
	}
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	file := os.NewFile(uintptr(copied), "PMI")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err == nil {
		unix.CloseOnExec(fd)
	}
	return conn, err
}

func (c *Client) handshake(ctx context.Context) error {
	r, err := c.request(ctx, "init pmi_version=1 pmi_subversion=1", "response_to_init")
	if version := r["pmi_version"]; version != "" && version != "1" {
		return fmt.Errorf("the launcher speaks version %.16q of PMI, and gompi version 1", version)
	}
	if err != nil {
		return err
	}
	if r, err = c.request(ctx, "get_maxes", "maxes"); err != nil {
		return err
	}
	if c.piece, err = r.pieceSize(); err != nil {
		return err
	}
	if r, err = c.request(ctx, "get_my_kvsname", "my_kvsname"); err != nil {
		return err
	}
	c.kvsName = r["kvsname"]
	if c.kvsName == "" || len(c.kvsName) > maxName {
		return fmt.Errorf("%w: the job's name has %d bytes, want 1 to %d", errReply, len(c.kvsName), maxName)
	}
	return nil
}

// request sends a command, and reads its reply.
func (c *Client) request(ctx context.Context, command, want string) (r reply, err error) {
	stop := context.AfterFunc(ctx, func() { _ = c.conn.SetDeadline(time.Unix(1, 0)) })
	if _, err = c.conn.Write([]byte("cmd=" + command + "\n")); err == nil {
		r, err = readReply(c.lines, want)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		name, _, _ := strings.Cut(command, " ") // the rest may be secret
		err = fmt.Errorf("PMI %s: %w", name, err)
	}
	return r, err
}

// Job returns the launcher's name for the job.
func (c *Client) Job() string { return c.kvsName }

// Put stores text, which must not contain a space, "=" or ";". Other ranks can get it after the
// next Barrier.
func (c *Client) Put(ctx context.Context, key, text string) error {
	if len(text) > maxPieces*c.piece || strings.ContainsAny(text, " \t\r\n=;") {
		return fmt.Errorf("PMI put: the text for %s is too long, or has a separator in it", key)
	}
	for i, mark := 0, morePieces; mark == morePieces; i++ {
		n := min(len(text), c.piece)
		if n == len(text) {
			mark = lastPiece
		}
		if _, err := c.request(ctx, fmt.Sprintf("put kvsname=%s key=%s-%d value=%s%s", c.kvsName, key, i, mark, text[:n]), "put_result"); err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}

// Get returns the text that a rank put before the last Barrier.
func (c *Client) Get(ctx context.Context, key string) (text string, err error) {
	for i := range maxPieces {
		r, err := c.request(ctx, fmt.Sprintf("get kvsname=%s key=%s-%d", c.kvsName, key, i), "get_result")
		if err != nil {
			return "", err
		}
		if piece, last := strings.CutPrefix(r["value"], lastPiece); last {
			return text + piece, nil
		}
		piece, more := strings.CutPrefix(r["value"], morePieces)
		if !more {
			break
		}
		text += piece
	}
	return "", fmt.Errorf("PMI get: %w: the text for %s has no end", errReply, key)
}

// Barrier returns once all ranks have called it. If one never does, only ctx ends it.
func (c *Client) Barrier(ctx context.Context) error {
	_, err := c.request(ctx, "barrier_in", "barrier_out")
	return err
}

// Finalize tells the launcher that this process needs it no more. Without that, Hydra
// takes the process's exit for a crash, and kills the job.
func (c *Client) Finalize(ctx context.Context) error {
	_, err := c.request(ctx, "finalize", "finalize_ack")
	return err
}

// Close releases the client's own descriptor.
func (c *Client) Close() error { return c.conn.Close() }
