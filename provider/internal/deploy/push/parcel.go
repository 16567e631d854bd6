package push

import (
	"fmt"
	"sync"
)

const (
	// What is compressed in one piece is smallestParcel, doubled up to four times.
	smallestParcel = 512 << 10
	doublings      = 4
	largestParcel  = smallestParcel << doublings

	// A buffer begins with room for the line that announces it.
	headerSize = 16
	// What does not compress grows a little.
	slack = 64 << 10
)

// buffers holds a pool for each size of parcel.
var buffers [doublings + 1]sync.Pool

func newBuffer(size int) []byte {
	for i := range buffers {
		if size <= smallestParcel<<i {
			if buffer, ok := buffers[i].Get().(*[]byte); ok {
				return (*buffer)[:headerSize]
			}
			size = smallestParcel << i
			break
		}
	}
	return make([]byte, headerSize, size+slack)
}

// recycle takes back a buffer, and ignores any other slice.
func recycle(buffer []byte) {
	for i := range buffers {
		if cap(buffer) == smallestParcel<<i+slack {
			buffers[i].Put(&buffer)
		}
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
