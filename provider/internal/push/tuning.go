package push

import "time"

// tuning holds the thresholds that depend on the clock.
type tuning struct {
	heartbeat time.Duration
	// After this much silence the host ends our imports, and after linger more it lets go of the paths.
	patience, linger time.Duration

	fast fastLink
}

// A fastLink brings paths faster than a host imports them, so compression and deltas would only take CPU from that.
type fastLink struct {
	// rate is the least bytes a second.
	rate float64
	// Only a link with at most this round trip is put to the test, and only for at least size bytes.
	roundTrip time.Duration
	size      int64
}

var defaultTuning = tuning{
	heartbeat: 10 * time.Second, patience: time.Minute, linger: 2 * time.Minute,
	fast: fastLink{rate: 150e6, roundTrip: 5 * time.Millisecond, size: 64 << 20},
}
