package job

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"sync"

	"github.com/gompirun/gompi/internal"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Ranks that differ in a chunk size, a layout or a threshold compute wrong results without any error.
// So they compare a digest of the code that holds all of those. It needs no version number, and it
// covers a number in an expression as well as a named constant.

// protocolID returns the identity of this build's protocol, with the caller's parameters.
func protocolID(parameters string) string {
	sum := sha256.Sum256(append(bytes.Clone(codeDigest()), parameters...))
	return fmt.Sprintf("%x", sum[:8])
}

var codeDigest = sync.OnceValue(func() []byte {
	sources := []fs.FS{internal.ProtocolSource}
	for _, t := range builtIn {
		sources = append(sources, (*opaque.Unwrap(t)).Traits().Source)
	}
	return digest(sources...)
})

// digest returns a hash of the files of some embedded sources. Line comments, blank lines, indentation and
// the kind of line ending make no difference to it. Every rank runs it during Init, so it reuses one buffer.
func digest(sources ...fs.FS) []byte {
	hash := sha256.New()
	text := bytes.NewBuffer(make([]byte, 0, 16<<10))
	for _, source := range sources {
		err := fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			file, err := source.Open(path)
			if err != nil {
				return err
			}
			defer file.Close()
			text.Reset()
			_, err = text.ReadFrom(file)
			hash.Write(stripComments(text.Bytes()))
			return err
		})
		if err != nil {
			panic(err) // embedded files can always be read
		}
	}
	return hash.Sum(nil)
}

// stripComments returns the lines of code in text, which it overwrites.
func stripComments(text []byte) []byte {
	code := text[:0]
	for line := range bytes.Lines(text) {
		line, _, _ = bytes.Cut(line, []byte("//"))
		if line = bytes.TrimSpace(line); len(line) > 0 {
			code = append(append(code, line...), '\n')
		}
	}
	return code
}

func protocolError(rank int, p, first peerInfo) error {
	const unnamed = "none (the first release)"
	return fmt.Errorf("the ranks run different builds of gompi: rank %d on %s has protocol %s, rank 0 on %s has protocol %s: build all ranks from the same version",
		rank, p.Name, cmp.Or(p.Protocol, unnamed), first.Name, cmp.Or(first.Protocol, unnamed))
}
