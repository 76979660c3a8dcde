package launcher

import (
	"bytes"
	"errors"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/netauth"
)

var contact = bootstrap.Contact{Secret: netauth.NewSecret(), Addrs: []netip.AddrPort{netip.MustParseAddrPort("[::1]:9")}}

func TestOnlyAPrivateFileIsRead(t *testing.T) {
	spoilers := map[string]func(path string) error{
		"-rw-r-----":      func(path string) error { return os.Chmod(path, 0o640) },
		"symbolic link":   func(path string) error { return errors.Join(os.Rename(path, path+"2"), os.Symlink(path+"2", path)) },
		"prw-------":      func(path string) error { return errors.Join(os.Remove(path), unix.Mkfifo(path, 0o600)) },
		"over 2048 bytes": func(path string) error { return os.Truncate(path, 1<<30) },
	}
	if os.Geteuid() == 0 {
		spoilers["belongs to user 1"] = func(path string) error { return os.Chown(path, 1, 1) }
	}
	for want, spoil := range spoilers {
		file := rendezvousFile(filepath.Join(t.TempDir(), "new", "file"))
		if _, found, err := file.read(); found || err != nil {
			t.Fatalf("before the file is written: %t, %v", found, err)
		}
		if err := file.write(contact); err != nil {
			t.Fatal(err)
		}
		if got, found, err := file.read(); err != nil || !found || !reflect.DeepEqual(got, contact) {
			t.Fatal(got, err)
		}
		if err := spoil(string(file)); err != nil {
			t.Fatal(err)
		}
		if _, _, err := file.read(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestTheDirectoryIsUnderHome(t *testing.T) {
	home := t.TempDir()
	file, err := newRendezvousFile("", Place{env: func(string) string { return home }})
	if filepath.Dir(string(file)) != filepath.Join(home, ".gompi") {
		t.Errorf("got %s, %v", file, err)
	}
	if file, err := newRendezvousFile("", Place{env: Variables(""), oneHost: true}); !strings.HasPrefix(string(file), os.TempDir()) {
		t.Errorf("without a home, on one host: %s, %v", file, err)
	}
}

func TestSecretFiles(t *testing.T) {
	for _, c := range []struct {
		size      int
		mode      os.FileMode
		err, warn string
	}{
		{16, 0o600, "", ""},
		{4096, 0o440, "", ""},
		{32, 0o644, "", "every user can read"},
		{15, 0o600, "at least 16 bytes", ""},
		{4097, 0o600, "over 4096 bytes", ""},
	} {
		path := filepath.Join(t.TempDir(), "secret")
		if err := errors.Join(os.WriteFile(path, bytes.Repeat([]byte{'s'}, c.size), 0o600), os.Chmod(path, c.mode)); err != nil {
			t.Fatal(err)
		}
		var log strings.Builder
		_, err := readSecret(path, slog.New(slog.NewTextHandler(&log, nil)))
		if (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%v: got %v", c, err)
		}
		if (log.Len() == 0) != (c.warn == "") || !strings.Contains(log.String(), c.warn) {
			t.Errorf("%v: the log is %q", c, &log)
		}
	}
}

func FuzzRendezvousFile(f *testing.F) {
	f.Add([]byte(contact.Encode()))
	f.Add([]byte(contact.Encode() + "\n"))
	f.Add([]byte("gompi,2,"))
	f.Add(make([]byte, bootstrap.MaxContact+1))
	file := rendezvousFile(filepath.Join(f.TempDir(), "file"))
	f.Fuzz(func(t *testing.T, contents []byte) {
		if err := os.WriteFile(string(file), contents, 0o600); err != nil {
			t.Fatal(err)
		}
		contact, _, err := file.read()
		if err == nil && (len(contents) > bootstrap.MaxContact || len(contact.Addrs) == 0 || contact.Secret == netauth.Secret{}) {
			t.Errorf("%d bytes were read as %v", len(contents), contact)
		}
	})
}
