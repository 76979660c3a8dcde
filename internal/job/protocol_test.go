package job

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/gompirun/gompi/internal"
	"github.com/gompirun/gompi/internal/sys/opaque"
	"github.com/gompirun/gompi/transport"
	"github.com/gompirun/gompi/transport/shm"
	"github.com/gompirun/gompi/transport/tcp"
)

// expectEmbedded fails for each file of code in some packages that a source lacks. dir is the source's
// folder on disk.
func expectEmbedded(t *testing.T, source fs.FS, dir string, packages func(path string) bool) {
	found := 0
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || !packages(path.Dir(name)) {
			return err
		}
		found++
		_, statErr := fs.Stat(source, name)
		if isTest := strings.HasSuffix(name, "_test.go"); isTest != (statErr != nil) {
			t.Errorf("correct the go:embed lines in %s: they must name all code and no tests, and %s is wrong", dir, name)
		}
		return nil
	})
	if err != nil || found == 0 {
		t.Errorf("found %d files in %s, and the error %v", found, dir, err)
	}
}

func TestTheIdentityCoversAllCodeThatShapesTheProtocol(t *testing.T) {
	expectEmbedded(t, internal.ProtocolSource, "..", func(dir string) bool {
		switch tree, _, _ := strings.Cut(dir, "/"); tree {
		case "coll", "communicator", "job", "offload", "p2p", "shmem", "wire":
			return !strings.HasSuffix(dir, "test")
		}
		return dir == "fault" || dir == "fold"
	})
	for _, each := range builtIn {
		source := (*opaque.Unwrap(each)).Traits().Source
		expectEmbedded(t, source, "../../transport/"+nameOf(each), func(string) bool { return true })
	}
}

func TestCodeChangesTheDigestAndCommentsDoNot(t *testing.T) {
	of := func(text string) []byte { return digest(fstest.MapFS{"a/limits.go": {Data: []byte(text)}}) }
	original := of("const chunk = 64 << 10\nfunc f() {\n\tg(2)\n}\n")
	for text, same := range map[string]bool{
		"// The chunk.\nconst chunk = 64 << 10 // bytes\nfunc f() {\n\t// Twice.\n\t// Or so.\n\tg(2)\n}\n// The end.": true,
		"// The chunk.\nconst chunk = 64 << 10 // bytes\n\nfunc f() {\n\tg(2)\n}":                                      true,
		"const chunk = 64 << 10\r\nfunc f() {\r\n\tg(2)\r\n}\r\n":                                                      true,
		"const chunk = 32 << 10\nfunc f() {\n\tg(2)\n}\n":                                                              false,
		"const chunk = 64 << 10\nfunc f() {\n\tg(3)\n}\n":                                                              false,
	} {
		if bytes.Equal(of(text), original) != same {
			t.Errorf("the digest of %q should be the same: %t", text, same)
		}
	}
}

func TestTheIdentityDependsOnAllThatCode(t *testing.T) {
	sourceOf := func(t *transport.Transport) fs.FS { return (*opaque.Unwrap(t)).Traits().Source }
	if !bytes.Equal(codeDigest(), digest(internal.ProtocolSource, sourceOf(shm.New(shm.Options{})), sourceOf(tcp.New(tcp.Options{})))) {
		t.Error("the digest is not that of the internal packages and both transports")
	}
	before, original := protocolID(""), codeDigest
	defer func() { codeDigest = original }()
	codeDigest = func() []byte { return digest(internal.ProtocolSource) }
	if samplePeerInfo().Protocol == before {
		t.Error("other code gives the same identity")
	}
}

func TestARankOfTheFirstReleaseIsRefused(t *testing.T) {
	const released = `{"Local":"127.0.0.1:1","Segment":"","Name":"old","Machine":"m","Host":"m ","Cores":"Aw==","Transport":"auto"}`
	peers, err := decodeRecords[peerInfo]([][]byte{[]byte(released)})
	if err != nil {
		t.Fatal(err)
	}
	mine := samplePeerInfo()
	err = checkAgreement([]peerInfo{mine, peers[0]})
	for _, want := range []string{"rank 1 on old has protocol none (the first release)", "rank 0 on " + mine.Name + " has protocol " + protocolID("")} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to say %q", err, want)
		}
	}
}

func BenchmarkDigest(b *testing.B) {
	for b.Loop() {
		digest(internal.ProtocolSource)
	}
}
