package push

import (
	"fmt"
	"sync"
)

const (
	// parcelSize is the most that is compressed in one piece.
	parcelSize = 4 << 20
	// A buffer begins with room for the line that announces it.
	headerSize = 16
	// What does not compress grows a little.
	bufferSize = parcelSize + 64<<10
)

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

func newBuffer() []byte { return buffers.Get().(*[bufferSize]byte)[:headerSize] }

// recycle takes back a buffer, and ignores any other slice.
func recycle(buffer []byte) {
	if cap(buffer) == bufferSize {
		buffers.Put((*[bufferSize]byte)(buffer[:bufferSize]))
	}
}

// label fills in a buffer's first line.
func label(instruction string, buffer []byte) []byte {
	copy(buffer, fmt.Sprintf("%-5s %9d\n", instruction, len(buffer)-headerSize))
	return buffer
}

// A parcel is an instruction for import.sh with its data, which is complete once ready is closed.
type parcel struct {
	data  []byte
	ready chan struct{}
}

func plainParcel(data []byte) *parcel {
	p := &parcel{data: data, ready: make(chan struct{})}
	close(p.ready)
	return p
}

// compressedParcel takes over a buffer and compresses it in the background.
func compressedParcel(instruction string, buffer []byte, level *level) *parcel {
	p := &parcel{ready: make(chan struct{})}
	go func() {
		defer close(p.ready)
		p.data = label(instruction, level.compress(buffer[headerSize:]))
		recycle(buffer)
	}()
	return p
}
