package push

import (
	"sync"
	"time"

	"github.com/klauspost/compress"
	"github.com/klauspost/compress/zstd"
)

const (
	// Until the buffers of SSH and TCP are full, writes return at once however slow the link is.
	bufferFillTime = 500 * time.Millisecond
	// A link that waits for data for a larger share of the time than this is not what limits the copy.
	maxIdleShare = 0.1
)

// looksCompressed judges by samples whether nearly all of data is compressed already, as kernel modules and an
// initrd are. The default level passes over such data four times as fast as the stronger one, which gains nothing.
func looksCompressed(data []byte) bool {
	const samples, sampleSize, denseBitsPerByte = 32, 2 << 10, 7.5
	step := len(data) / samples
	if step < sampleSize {
		return false
	}
	var dense int
	for i := range samples {
		if compress.ShannonEntropyBits(data[i*step:][:sampleSize]) > denseBitsPerByte*sampleSize {
			dense++
		}
	}
	return dense >= samples*7/8
}

// A linkMeter follows how much of the time a transfer has nothing to write to its link.
type linkMeter struct {
	mu sync.Mutex
	// start is when the measuring starts. It is zero before the first write.
	start     time.Time
	writers   int
	idle      time.Duration
	idleSince time.Time
}

func (m *linkMeter) beginWrite() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.start.IsZero() {
		m.start = time.Now().Add(bufferFillTime)
	}
	m.idle += m.currentPause()
	m.writers++
}

func (m *linkMeter) endWrite() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.writers--
	m.idleSince = time.Now()
}

// currentPause returns for how much of the measured time there has now been no writer.
func (m *linkMeter) currentPause() time.Duration {
	if m.writers > 0 || m.start.IsZero() {
		return 0
	}
	return max(min(time.Since(m.idleSince), time.Since(m.start)), 0)
}

// level returns the level to compress at. The stronger one saves about 3% of the
// bytes for three times the CPU, which gains time only while the link is kept full.
func (m *linkMeter) level() zstd.EncoderLevel {
	m.mu.Lock()
	defer m.mu.Unlock()
	idle := m.idle + m.currentPause()
	if idle > 0 && idle.Seconds() > maxIdleShare*time.Since(m.start).Seconds() {
		return zstd.SpeedDefault
	}
	return zstd.SpeedBetterCompression
}
