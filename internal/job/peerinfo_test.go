package job

import (
	"encoding/json"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/gompirun/gompi/internal/netauth"
)

func samplePeerInfo() peerInfo {
	j := &Job{platform: OS()}
	p := j.newPeerInfo()
	p.Protocol = builtInProtocol("").checksum()
	return p
}

func TestTheFullestPeerInfoFitsARecord(t *testing.T) {
	c := samplePeerInfo()
	c.Local = netip.MustParseAddrPort("[fd00:1111:2222:3333:4444:5555:6666:7777]:65535")
	c.Addrs, c.Name, c.Cores = slices.Repeat([]netip.AddrPort{c.Local}, netauth.MaxAddrs), strings.Repeat("n", 255), make([]byte, 8192/8)
	c.Unknown = slices.Repeat([]uint32{math.MaxUint32}, maxUnknown)
	record, err := json.Marshal(c)
	if err != nil || len(record) > 4<<10 {
		t.Fatalf("%d bytes, %v", len(record), err)
	}
	if got, err := decodeRecords[peerInfo]([][]byte{record}); err != nil || !slices.Equal(got[0].Addrs, c.Addrs) {
		t.Errorf("got %v, %v", got, err)
	}
}

var badRecords = []string{
	``, `[]`, `{"Local":"host:1"}`, `{"Addrs":[""]}`, `{"Addrs":["[::1]:0"]}`, `{"Segment":"/run/socket"}`, `{"Cores":"*"}`,
	`{"Addrs":[` + strings.Repeat(`"[::1]:1",`, netauth.MaxAddrs) + `"[::1]:1"]}`,
}

func TestABadRecordNamesItsRank(t *testing.T) {
	for _, bad := range badRecords {
		if _, err := decodeRecords[peerInfo]([][]byte{[]byte("{}"), []byte(bad)}); err == nil || !strings.Contains(err.Error(), "record of rank 1") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}

func FuzzPeerInfo(f *testing.F) {
	good, _ := json.Marshal(samplePeerInfo())
	for _, seed := range append(badRecords, string(good), "null") {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		peers, err := decodeRecords[peerInfo]([][]byte{record, record})
		if err != nil {
			return
		}
		c := peers[0]
		if err := checkAgreement(peers); err != nil || len(c.Addrs) > netauth.MaxAddrs {
			t.Errorf("%d addresses, %v", len(c.Addrs), err)
		}
		if len(c.Cores) == 0 && !crowded(peers, c.Kernel) {
			t.Error("two ranks without a core are not crowded")
		}
	})
}
