package job

import (
	"hash/crc32"
	"log/slog"
	"slices"

	"github.com/gompirun/gompi/internal/settings"
)

// maxUnknown bounds the unknown variables in a peerInfo. Every rank that has more logs the rest.
const maxUnknown = 32

// unknownVariables are the names of a rank's variables that look like settings and are not. Their
// values are never kept, since one may be a secret.
//
// Usually all ranks have the same ones, so only the first rank that has a variable logs it. Rank 0
// does that before it waits for the others, since the mistake may be what keeps them away. The others
// do it when they have compared checksums of the names, or when Join fails before that.
type unknownVariables struct {
	pending   []string // those that are still to be logged
	checksums []uint32 // for peerInfo.Unknown
}

func checksumOfName(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }

func findUnknownVariables(environ []string) *unknownVariables {
	u := &unknownVariables{pending: settings.Unknown(environ)}
	for _, name := range u.pending[:min(len(u.pending), maxUnknown)] {
		u.checksums = append(u.checksums, checksumOfName(name))
	}
	return u
}

// warn logs the pending variables that none of the lower ranks has.
func (u *unknownVariables) warn(log *slog.Logger, lower []peerInfo) {
	for _, name := range u.pending {
		sum := checksumOfName(name)
		if !slices.ContainsFunc(lower, func(p peerInfo) bool { return slices.Contains(p.Unknown, sum) }) {
			log.Warn("ignoring a variable that is not a setting of gompi", "variable", name, "nearest", settings.Nearest(name))
		}
	}
	u.pending = nil
}
