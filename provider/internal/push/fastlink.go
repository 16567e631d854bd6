package push

import (
	"context"
	"io"
	"time"
)

// Both ends are starting programs while a link is probed, which can spoil several tries in a row.
const maxProbes = 8

// A fastLink describes a link that brings paths faster than a host imports them.
// There, compression and deltas would only take CPU from the import.
type fastLink struct {
	// minRate is in bytes a second.
	minRate float64
	// The probe costs time, so it is made only over a short link and for a large copy.
	maxRoundTrip time.Duration
	minSize      int64
}

// A pinger is a connection. sshd answers its ping only after reading all that was sent before.
type pinger interface {
	Ping(ctx context.Context) error
	RoundTrip() time.Duration
}

// probe reports whether a copy of size bytes has a fast link. It times filler
// that it writes to an import.sh, so nothing else may be using the link.
func (f fastLink) probe(ctx context.Context, conn pinger, importer io.Writer, size int64) bool {
	if size < f.minSize || conn.RoundTrip() > f.maxRoundTrip {
		return false
	}
	filler := setHeader("skip", make([]byte, minChunkSize))
	var best float64
	for range maxProbes {
		began := time.Now()
		if _, err := importer.Write(filler); err != nil || conn.Ping(ctx) != nil {
			return false
		}
		best = max(best, float64(len(filler))/time.Since(began).Seconds())
		// Something else may have had the processor, so a near miss gets another try.
		if best >= f.minRate || best < f.minRate/10 {
			break
		}
	}
	return best >= f.minRate
}
