package costmodel

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/gompirun/gompi/internal/sys/usercache"
)

const (
	// version changes with the file's layout or the meaning of its figures. It is part of
	// the file's name, so releases that differ leave each other's files alone.
	version = 1
	// maxAge makes tables expire, so that one measured on a busy machine is not used forever.
	maxAge      = 30 * 24 * time.Hour
	maxFileSize = 1 << 20
)

// Key is everything that a table's figures depend on.
type Key struct {
	GPU, UUID, Driver string
	CPU, SIMD         string
	Threads           int
}

type file struct {
	Version  int
	Key      Key
	Measured time.Time
	SHA256   string // of Table as written
	Table    json.RawMessage
}

// Cache holds tables.
type Cache usercache.Dirs

// UserCache returns the user's own.
func UserCache() Cache { return Cache(usercache.Default()) }

// fileName returns the name of the file that holds k's table. The text that it hashes is part of
// the stored format, so it is spelled out and does not follow the names of Go's types.
func (k Key) fileName() string {
	const format = "model.Key{GPU:%q, UUID:%q, Driver:%q, CPU:%q, SIMD:%q, Threads:%d}"
	sum := sha256.Sum256(fmt.Appendf(nil, format, k.GPU, k.UUID, k.Driver, k.CPU, k.SIMD, k.Threads))
	return fmt.Sprintf("model-v%d-%x.json", version, sum[:8])
}

// Load returns the table for key, or nil if there is none that is intact and recent enough.
func (c Cache) Load(key Key, now time.Time) *Table {
	for data := range usercache.Dirs(c).Read(key.fileName(), maxFileSize) {
		if t := decode(data, key, now); t != nil {
			return t
		}
	}
	return nil
}

func decode(data []byte, key Key, now time.Time) *Table {
	var f file
	if json.NewDecoder(bytes.NewReader(data)).Decode(&f) != nil {
		return nil
	}
	if f.Version != version || f.Key != key || now.Sub(f.Measured).Abs() > maxAge || f.SHA256 != checksum(f.Table) {
		return nil
	}
	t := new(Table)
	if json.Unmarshal(f.Table, t) != nil || !t.complete() {
		return nil
	}
	return t
}

// Save writes t to the first directory that takes it. A reader sees all of it or none.
func (c Cache) Save(key Key, t *Table, now time.Time) error {
	table, err := json.Marshal(t)
	if err != nil {
		return err
	}
	data, err := json.Marshal(file{version, key, now.UTC(), checksum(table), table})
	if err != nil {
		return err
	}
	return usercache.Dirs(c).Write(key.fileName(), data)
}

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
