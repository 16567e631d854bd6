package push

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
)

func TestTheLevelFitsTheLinkAndTheProcessor(t *testing.T) {
	for _, c := range []struct {
		megabits, cores float64
		want            zstd.EncoderLevel
	}{
		{10, 1, zstd.SpeedBestCompression},
		{100, 1, zstd.SpeedBetterCompression},
		{300, 1, zstd.SpeedDefault},
		{1000, 1, zstd.SpeedFastest},
		{100, 0.1, zstd.SpeedFastest},
		{0, 1, zstd.SpeedDefault},
	} {
		if got := levelFor(c.megabits*1e6/8, c.cores); got != c.want {
			t.Errorf("%v Mbit/s and %v cores get the level %v", c.megabits, c.cores, got)
		}
	}
}

func TestTheEstimatorFindsTheRateOfALinkThatIsMostlyIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &simulatedLink{rate: 12.5e6, roundTrip: 50 * time.Millisecond}
		e := &linkEstimator{ping: link.Ping, roundTrip: link.roundTrip}
		for range 3 {
			e.sending()
			n, _ := link.Write(make([]byte, mb))
			e.sent(t.Context(), n)
			time.Sleep(time.Second)
		}
		if got := e.rate(); got < 0.99*link.rate || got > 1.01*link.rate {
			t.Errorf("got %v bytes a second, want %v", got, link.rate)
		}
	})
}

func TestTheEstimatorFindsTheRateOfALinkThatIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := &simulatedLink{rate: 12.5e6, roundTrip: 50 * time.Millisecond}
		e := &linkEstimator{ping: link.Ping, roundTrip: link.roundTrip}
		_, _ = link.Write(make([]byte, 4*mb))
		for range 400 {
			e.sending()
			n, _ := link.Write(make([]byte, minSampleSize))
			e.sent(t.Context(), n)
			time.Sleep(time.Duration(float64(n) / link.rate * 1e9))
		}
		if got := e.rate(); got < 0.95*link.rate || got > 1.05*link.rate {
			t.Errorf("got %v bytes a second, want %v", got, link.rate)
		}
		time.Sleep(time.Minute) // for the last ping
	})
}
