package job

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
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
		case "coll", "communicator", "govalue", "job", "offload", "p2p", "shmem", "wire":
			return !strings.HasSuffix(dir, "test")
		}
		return dir == "fault" || dir == "fold" || dir == "fold/exact"
	})
	for _, each := range builtIn {
		source := (*opaque.Unwrap(each)).Traits().Source
		expectEmbedded(t, source, "../../transport/"+nameOf(each), func(string) bool { return true })
	}
}

func protocolOf(code, parameters string) protocol {
	return protocol{[]fs.FS{fstest.MapFS{"a/limits.go": {Data: []byte(code)}}}, parameters}
}

// agree has two ranks exchange their records. It returns how often they did, and whether they agree.
func agree(t *testing.T, protocols [2]protocol) (exchanges int, agreed bool) {
	inboxes := [2]chan peerInfo{make(chan peerInfo, 2), make(chan peerInfo, 2)}
	var counts [2]int
	var errs [2]error
	var ranks sync.WaitGroup
	for rank, p := range protocols {
		ranks.Go(func() {
			defer close(inboxes[1-rank])
			peers, err := p.exchange(new(peerInfo), func(mine peerInfo) ([]peerInfo, error) {
				counts[rank]++
				inboxes[1-rank] <- mine
				return slices.Insert([]peerInfo{<-inboxes[rank]}, rank, mine), nil
			})
			errs[rank] = errors.Join(err, checkAgreement(peers))
		})
	}
	ranks.Wait()
	if counts[0] != counts[1] || (errs[0] == nil) != (errs[1] == nil) {
		t.Errorf("the ranks made %v exchanges, and got %v", counts, errs)
	}
	return counts[0], errs[0] == nil
}

func TestCodeChangesTheProtocolAndCommentsDoNot(t *testing.T) {
	original := protocolOf("const chunk = 64 << 10\nfunc f() {\n\tg(2)\n}\n", "")
	for text, same := range map[string]bool{
		"// The chunk.\nconst chunk = 64 << 10 // bytes\nfunc f() {\n\t// Twice.\n\t// Or so.\n\tg(2)\n}\n// The end.": true,
		"// The chunk.\nconst chunk = 64 << 10 // bytes\n\nfunc f() {\n\tg(2)\n}":                                      true,
		"const chunk = 64 << 10\r\nfunc f() {\r\n\tg(2)\r\n}\r\n":                                                      true,
		"const chunk = 32 << 10\nfunc f() {\n\tg(2)\n}\n":                                                              false,
		"const chunk = 64 << 10\nfunc f() {\n\tg(3)\n}\n":                                                              false,
	} {
		if _, agreed := agree(t, [2]protocol{original, protocolOf(text, "")}); agreed != same {
			t.Errorf("a rank with the code %q should agree: %t", text, same)
		}
	}
}

func TestParametersChangeTheProtocol(t *testing.T) {
	if _, agreed := agree(t, [2]protocol{protocolOf("code", "slab 1"), protocolOf("code", "slab 2")}); agreed {
		t.Error("ranks with different parameters agree")
	}
}

func TestRanksOfOneBuildCompareOnlyChecksums(t *testing.T) {
	p := builtInProtocol("slab 1")
	if exchanges, agreed := agree(t, [2]protocol{p, p}); exchanges != 1 || !agreed {
		t.Errorf("after %d exchanges they agree: %t", exchanges, agreed)
	}
	peers, err := p.exchange(new(peerInfo), func(mine peerInfo) ([]peerInfo, error) { return []peerInfo{mine, mine}, nil })
	if err != nil || peers[0].Protocol != p.checksum() {
		t.Errorf("they exchanged %v, with the error %v: want the checksum %s", peers, err, p.checksum())
	}
}

func TestTheProtocolDependsOnAllThatCode(t *testing.T) {
	sourceOf := func(t *transport.Transport) fs.FS { return (*opaque.Unwrap(t)).Traits().Source }
	all := []fs.FS{internal.ProtocolSource, sourceOf(shm.New(shm.Options{})), sourceOf(tcp.New(tcp.Options{}))}
	if _, agreed := agree(t, [2]protocol{builtInProtocol(""), {sources: all}}); !agreed {
		t.Error("the protocol is not that of the internal packages and both transports")
	}
	for i := range all {
		fewer := protocol{sources: slices.Delete(slices.Clone(all), i, i+1)}
		if _, agreed := agree(t, [2]protocol{builtInProtocol(""), fewer}); agreed {
			t.Errorf("source %d makes no difference", i)
		}
	}
}

func TestARankOfTheFirstReleaseIsRefused(t *testing.T) {
	const released = `{"Local":"127.0.0.1:1","Segment":"","Name":"old","Machine":"m","Host":"m ","Cores":"Aw==","Transport":"auto"}`
	old, err := decodeRecords[peerInfo]([][]byte{[]byte(released)})
	if err != nil {
		t.Fatal(err)
	}
	mine, exchanges := samplePeerInfo(), 0
	peers, err := builtInProtocol("").exchange(&mine, func(mine peerInfo) ([]peerInfo, error) {
		exchanges++
		return []peerInfo{mine, old[0]}, nil
	})
	if err != nil || exchanges != 1 {
		t.Fatalf("got %v after %d exchanges, and the first release makes one", err, exchanges)
	}
	err = checkAgreement(peers)
	for _, want := range []string{"rank 1 on old has protocol none (the first release)", "rank 0 on " + mine.Name + " has protocol " + mine.Protocol} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want it to say %q", err, want)
		}
	}
}

func BenchmarkChecksum(b *testing.B) {
	for b.Loop() {
		builtInProtocol("").checksum()
	}
}

func BenchmarkDigest(b *testing.B) {
	for b.Loop() {
		builtInProtocol("").digest()
	}
}
