package launcher

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gompirun/gompi/internal/bootstrap"
	"github.com/gompirun/gompi/internal/netauth"
	"github.com/gompirun/gompi/internal/settings"
)

// maxSecretFile bounds the file that holds a user's secret.
const maxSecretFile = 4096

func hostname() string {
	name, _ := os.Hostname() // it only distinguishes jobs, so it may be empty
	return name
}

// A rendezvousFile is the path of the file in which rank 0 publishes the hub's Contact.
type rendezvousFile string

// newRendezvousFile returns the path of a job's file. If dir is empty, the file is under the user's
// home directory. If that cannot be written, a job on one host uses the temporary directory.
func newRendezvousFile(dir string, p Place) (rendezvousFile, error) {
	if dir == "" {
		switch home := p.env("HOME"); {
		case home != "" && unix.Access(home, unix.W_OK) == nil:
			dir = filepath.Join(home, ".gompi")
		case p.oneHost:
			dir = filepath.Join(os.TempDir(), "gompi-"+strconv.Itoa(os.Geteuid()))
		default:
			return "", fmt.Errorf("the ranks have no way to share a secret: the home directory %q cannot be written", home)
		}
	}
	sum := sha256.Sum256([]byte(p.jobID))
	return rendezvousFile(filepath.Join(dir, fmt.Sprintf("%s-%x", p.Launcher, sum[:12]))), nil
}

// write creates the file atomically, readable by its owner alone.
func (r rendezvousFile) write(contact bootstrap.Contact) error {
	dir := filepath.Dir(string(r))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".new-")
	if err != nil {
		return err
	}
	err = checkPrivate(f) // some file systems have no owners or modes
	if err == nil {
		_, err = f.WriteString(contact.Encode())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(f.Name(), string(r))
	}
	if err != nil {
		os.Remove(f.Name())
	}
	return err
}

// read returns the file's contents. Until rank 0 has written the file, found is false and the
// error is nil.
func (r rendezvousFile) read() (contact bootstrap.Contact, found bool, err error) {
	// Opening the directory makes an NFS client check what it has cached of it.
	if dir, err := os.OpenFile(filepath.Dir(string(r)), os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil {
		dir.Close()
	}
	f, err := os.OpenFile(string(r), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	var text []byte
	if err == nil {
		defer f.Close()
		err = checkPrivate(f)
	}
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(f, bootstrap.MaxContact+1))
	}
	// ESTALE means that rank 0 has just replaced the file.
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESTALE) {
		return contact, false, nil
	}
	if err != nil {
		return contact, false, err
	}
	if contact, err = bootstrap.ParseContact(string(text)); err != nil {
		return contact, false, fmt.Errorf("%s: %w", r, err)
	}
	return contact, true, nil
}

// checkPrivate refuses a file that another user may have written or read.
func checkPrivate(f *os.File) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if !info.Mode().IsRegular() || info.Mode().Perm()&0o077 != 0 || owner != os.Geteuid() {
		return fmt.Errorf("%s is not a private file of user %d: it belongs to user %d, with mode %v", f.Name(), os.Geteuid(), owner, info.Mode())
	}
	return nil
}

// readSecret makes a secret of the contents of a user's file.
func readSecret(path string, log *slog.Logger) (s netauth.Secret, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", settings.SecretFile.Variable(), err)
		}
	}()
	f, err := os.Open(path)
	if err != nil {
		return s, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxSecretFile+1))
	if err != nil {
		return s, err
	}
	if len(text) > maxSecretFile {
		return s, fmt.Errorf("%s has over %d bytes", path, maxSecretFile)
	}
	if s, err = netauth.SecretFrom(text); err != nil {
		return s, fmt.Errorf("%s: %w", path, err)
	}
	if info, err := f.Stat(); err == nil && info.Mode().Perm()&0o004 != 0 {
		log.Warn("every user can read the secret file: give it mode 0600", "file", path)
	}
	return s, nil
}
