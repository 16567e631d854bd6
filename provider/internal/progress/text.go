package progress

import (
	"fmt"
	"time"
)

// amounts words how far a copy has come. rate is in bytes a second.
func amounts(done, total, rate int64) string {
	text := size(done) + " of " + size(total)
	if rate == 0 {
		return text
	}
	left := time.Duration((total-done)/rate+1) * time.Second
	return fmt.Sprintf("%s at %s/s, %s left", text, size(rate), left)
}

func size(bytes int64) string {
	switch {
	case bytes < 1e6:
		return fmt.Sprintf("%.1f kB", float64(bytes)/1e3)
	case bytes < 1e9:
		return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
	}
	return fmt.Sprintf("%.2f GB", float64(bytes)/1e9)
}

func duration(d time.Duration) string {
	if d < 10*time.Second {
		return fmt.Sprintf("%.1fs", d.Seconds())
	}
	return d.Round(time.Second).String()
}
