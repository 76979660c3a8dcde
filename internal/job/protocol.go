package job

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"

	"github.com/gompirun/gompi/internal"
	"github.com/gompirun/gompi/internal/sys/opaque"
)

// Ranks that differ in a chunk size, a layout or a threshold compute wrong results without any error.
// So they compare a digest of the code that holds all of those. It needs no version number, and it
// covers a number in an expression as well as a named constant.

// A protocol is all that shapes what ranks exchange: embedded code, and the values beyond it.
type protocol struct {
	sources    []fs.FS
	parameters string
}

// builtInProtocol returns this build's protocol, with the caller's parameters.
func builtInProtocol(parameters string) protocol {
	p := protocol{[]fs.FS{internal.ProtocolSource}, parameters}
	for _, t := range builtIn {
		p.sources = append(p.sources, (*opaque.Unwrap(t)).Traits().Source)
	}
	return p
}

// exchange gives this rank's record, with its Protocol set, to allgather, and returns the records of
// all ranks. They have the same Protocol only if the ranks can work together.
//
// The digest takes a rank more than a millisecond, so the ranks first compare checksums. If those differ,
// all ranks see it, and exchange their records again with the digest. A rank of the first release has
// no Protocol, and would take no part in that.
func (p protocol) exchange(mine *peerInfo, allgather func(peerInfo) ([]peerInfo, error)) ([]peerInfo, error) {
	mine.Protocol = p.checksum()
	peers, err := allgather(*mine)
	differs := slices.ContainsFunc(peers, func(peer peerInfo) bool { return peer.Protocol != mine.Protocol })
	hasFirstRelease := slices.ContainsFunc(peers, func(peer peerInfo) bool { return peer.Protocol == "" })
	if err != nil || !differs || hasFirstRelease {
		return peers, err
	}
	mine.Protocol = p.digest()
	return allgather(*mine)
}

// checksum identifies the parameters and the exact bytes of the code.
func (p protocol) checksum() string {
	var code uint32
	p.eachFile(func(text []byte) { code = crc32.Update(code, crc32.IEEETable, text) })
	return fmt.Sprintf("%08x%08x", code, crc32.ChecksumIEEE([]byte(p.parameters)))
}

// digest identifies the parameters and the code. Line comments, blank lines, indentation and the kind
// of line ending make no difference to it.
func (p protocol) digest() string {
	hash := sha256.New()
	p.eachFile(func(text []byte) { hash.Write(stripComments(text)) })
	hash.Write([]byte(p.parameters))
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// eachFile calls use with the text of each file, in a buffer that use may overwrite and must not keep.
func (p protocol) eachFile(use func(text []byte)) {
	text := bytes.NewBuffer(make([]byte, 0, 16<<10))
	for _, source := range p.sources {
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
			use(text.Bytes())
			return err
		})
		if err != nil {
			panic(err) // embedded files can always be read
		}
	}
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
